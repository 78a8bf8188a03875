/** Reading files as users save them, and writing so that a crash or a full disk leaves the old file whole. */
import { createHash } from "node:crypto";
import {
  closeSync,
  existsSync,
  fsyncSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import type { z } from "zod";
import { codeOf, InputError, messageOf, RollcraftError } from "./errors.js";
import { formatBytes } from "./numbers.js";
import { parse } from "./schema.js";

/** A little under the longest string that Node can hold. */
export const MAX_TEXT_BYTES = 500e6;

const READ_PROBLEMS: Record<string, string> = {
  ENOENT: "there is no such file",
  ENOTDIR: "there is no such file",
  EISDIR: "it is a folder",
  EACCES: "permission is denied",
};

export function cannotRead(file: string, error: unknown): InputError {
  if (error instanceof InputError) return error;
  return new InputError(`Cannot read ${file}: ${READ_PROBLEMS[codeOf(error) ?? ""] ?? messageOf(error)}.`);
}

/** By the byte-order mark, and UTF-8 without one. */
export function encodingOf(bytes: Uint8Array): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return "utf-16le";
  return bytes[0] === 0xfe && bytes[1] === 0xff ? "utf-16be" : "utf-8";
}

/** UTF-8, or UTF-16 with a byte-order mark. The mark is dropped. */
export function readText(file: string, limit = MAX_TEXT_BYTES): string {
  let bytes: Buffer;
  try {
    const { size } = statSync(file);
    if (size > limit) throw new InputError(`${file} holds ${formatBytes(size)}; the limit is ${formatBytes(limit)}.`);
    bytes = readFileSync(file);
  } catch (error) {
    throw cannotRead(file, error);
  }
  const encoding = encodingOf(bytes);
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    const text = new TextDecoder(encoding).decode(bytes);
    const line = text.slice(0, text.indexOf("\ufffd")).split("\n").length;
    throw new InputError(`${file}, line ${line}: this is not ${encoding.toUpperCase()} text. Save the file as UTF-8.`);
  }
}

export function parseJson(text: string, where: string): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    throw new InputError(`${where}: this is not valid JSON (${messageOf(error).replace(/\s+/g, " ")}).`);
  }
}

export function readJson<T>(file: string, schema: z.ZodType<T>): T {
  return parse(schema, parseJson(readText(file), file), file);
}

export function jsonText(value: unknown): string {
  return `${JSON.stringify(value, null, 2)}\n`;
}

const WRITE_PROBLEMS: Record<string, string> = {
  ENOSPC: "the disk is full. Free some space",
  EDQUOT: "the disk quota is used up. Free some space",
  EFBIG: "the disk takes no file this large. Lift its limit",
  EROFS: "the disk is read-only. Choose another folder",
  EACCES: "permission is denied. Choose another folder",
  ENOTDIR: "part of that path is a file. Choose another folder",
};

export function cannotWrite(path: string, error: unknown): unknown {
  const code = codeOf(error);
  if (!code) return error;
  return new RollcraftError(`Cannot write ${path}: ${WRITE_PROBLEMS[code] ?? messageOf(error)}.`, { cause: error });
}

/** Runs `write`, and puts any system error into words. */
export function writing<T>(path: string, write: () => T): T {
  try {
    return write();
  } catch (error) {
    throw cannotWrite(path, error);
  }
}

/** Waits until a file, or a folder's list of names, is on the disk. */
export function flush(path: string): void {
  const isFolder = statSync(path).isDirectory();
  if (isFolder && process.platform === "win32") return;
  const descriptor = openSync(path, isFolder ? "r" : "r+");
  try {
    fsyncSync(descriptor);
  } catch (error) {
    // Some file systems cannot flush a folder.
    if (!isFolder) throw error;
  } finally {
    closeSync(descriptor);
  }
}

/** Windows refuses to rename what a reader or a virus scanner has open, usually for a moment only. */
export function rename(from: string, to: string): void {
  for (let attempt = 0; ; attempt++) {
    try {
      renameSync(from, to);
      return;
    } catch (error) {
      if (process.platform !== "win32" || attempt === 20 || !/^(EPERM|EBUSY|EACCES)$/.test(codeOf(error) ?? "")) {
        throw error;
      }
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
    }
  }
}

export function replaceFile(file: string, text: string): void {
  const partial = `${file}.partial`;
  try {
    writeFileSync(partial, text);
    flush(partial);
    rename(partial, file);
    flush(dirname(file));
  } catch (error) {
    rmSync(partial, { force: true });
    throw cannotWrite(file, error);
  }
}

/** In hexadecimal, of `prefix` and then the file's bytes. */
export function hashFile(file: string, algorithm = "sha256", prefix = ""): string {
  const hash = createHash(algorithm).update(prefix);
  const piece = Buffer.allocUnsafe(2 ** 20);
  const descriptor = openSync(file, "r");
  try {
    for (let count = readSync(descriptor, piece); count > 0; count = readSync(descriptor, piece)) {
      hash.update(piece.subarray(0, count));
    }
  } finally {
    closeSync(descriptor);
  }
  return hash.digest("hex");
}

/** Refuses a path that holds anything but names that `ignore` accepts. */
export function checkVacant(folder: string, ignore: (name: string) => boolean = () => false, advice = ""): void {
  if (!existsSync(folder)) return;
  if (!statSync(folder).isDirectory()) throw new InputError(`${folder} is a file. Choose a new or empty folder.`);
  if (!readdirSync(folder).every(ignore)) {
    throw new InputError(`${folder} already holds something. Choose a new or empty folder${advice}.`);
  }
}
