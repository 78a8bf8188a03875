/** Source archives, told by their contents: tar, zip, either in gzip, or one bare file. They are never unpacked to disk. */
import { posix } from "node:path";
import { gunzipSync } from "node:zlib";
import { unzipSync } from "fflate";
import { Parser } from "tar";
import { codeOf, InputError, messageOf } from "../common/errors.js";
import { formatBytes } from "../common/numbers.js";
import { createFiles, MAX_FILES, type PaperFiles } from "./files.js";

/** Packed or unpacked. arXiv takes submissions of up to 50 MB. */
export const MAX_ARCHIVE_BYTES = 250e6;

export function tooLarge(name: string): InputError {
  return new InputError(
    `${name} is too large: the limit is ${formatBytes(MAX_ARCHIVE_BYTES)} and ${MAX_FILES} files, unpacked.`,
  );
}

const startsWith = (bytes: Buffer, text: string, at = 0): boolean =>
  bytes.toString("latin1", at, at + text.length) === text;

export function isArchive(bytes: Buffer): boolean {
  return startsWith(bytes, "\x1f\x8b") || startsWith(bytes, "PK\x03\x04") || startsWith(bytes, "ustar", 257);
}

/** Checks each entry before anything of it is unpacked, and returns its path in plain form. */
function createGate(name: string): (path: string, size: number, link?: string) => string {
  let [files, bytes] = [0, 0];
  const escapes = (path: string) => /^(\.\.(\/|$)|\/|[a-zA-Z]:)/.test(path);
  const plain = (path: string) => posix.normalize(path.replaceAll("\\", "/"));
  return (given, size, link) => {
    const path = plain(given);
    if (
      escapes(path) ||
      (link !== undefined && (/^[/\\]|^[a-zA-Z]:/.test(link) || escapes(plain(`${posix.dirname(path)}/${link}`))))
    ) {
      throw new InputError(`${name} is refused: its entry ${given} points outside the archive.`);
    }
    bytes += size;
    if (++files > MAX_FILES || bytes > MAX_ARCHIVE_BYTES) throw tooLarge(name);
    return path;
  };
}

function untar(bytes: Buffer, name: string): Map<string, Uint8Array> {
  const [files, links, admit] = [new Map<string, Uint8Array>(), new Map<string, string>(), createGate(name)];
  const entries: { path: string; type: string; size: number; linkpath?: string; pieces: Buffer[] }[] = [];
  let problem: unknown;
  const parser = new Parser({
    strict: true,
    onReadEntry(entry) {
      const pieces: Buffer[] = [];
      entries.push({ path: entry.path, type: entry.type, size: entry.size, linkpath: entry.linkpath, pieces });
      entry.on("data", (piece) => pieces.push(piece));
    },
  });
  parser.on("error", (error) => {
    problem ??= error;
  });
  parser.end(bytes);
  if (problem) throw problem;
  for (const { path, type, size, linkpath = "", pieces } of entries) {
    // A hard link names its target from the archive's root, and a symbolic one from its own folder.
    const inside = admit(path, size, type === "SymbolicLink" ? linkpath : undefined);
    if (type === "Link") links.set(inside, admit(linkpath, 0));
    else if (type === "SymbolicLink") links.set(inside, posix.join(posix.dirname(inside), linkpath));
    else if (type.endsWith("File")) files.set(inside, pieces.length === 1 ? pieces[0] : Buffer.concat(pieces));
  }
  for (const [path, target] of links) if (files.has(target)) files.set(path, files.get(target) as Uint8Array);
  return files;
}

function unzip(bytes: Buffer, name: string): Map<string, Uint8Array> {
  const [paths, admit] = [new Map<string, string>(), createGate(name)];
  // The first pass unpacks nothing. The second gives each file no more room than it declared.
  unzipSync(bytes, {
    filter: (file) => paths.set(file.name, admit(file.name, Math.max(file.size, file.originalSize))) === undefined,
  });
  const unpacked = unzipSync(bytes, { filter: (file) => !/\/$|\.(png|jpe?g|pdf|eps)$/i.test(file.name) });
  return new Map(Object.entries(unpacked).map(([path, contents]) => [paths.get(path) as string, contents]));
}

function unpack(packed: Buffer, name: string): Map<string, Uint8Array> {
  const bytes = startsWith(packed, "\x1f\x8b") ? gunzipSync(packed, { maxOutputLength: MAX_ARCHIVE_BYTES }) : packed;
  if (startsWith(bytes, "%PDF") || startsWith(bytes, "%!PS"))
    throw new InputError(`${name} has no LaTeX source: it is a finished document.`);
  if (startsWith(bytes, "ustar", 257)) return untar(bytes, name);
  if (startsWith(bytes, "PK\x03\x04")) return unzip(bytes, name);
  return new Map([[`${posix.basename(name.replaceAll("\\", "/")).replace(/(\.tex)?(\.gz)?$/i, "")}.tex`, bytes]]);
}

export function archiveFiles(packed: Buffer, name: string): PaperFiles {
  try {
    return createFiles(
      new Map(
        [...unpack(packed, name)].map(([path, bytes]) => [path, { size: () => bytes.length, read: () => bytes }]),
      ),
    );
  } catch (error) {
    if (error instanceof InputError) throw error;
    throw codeOf(error) === "ERR_BUFFER_TOO_LARGE"
      ? tooLarge(name)
      : new InputError(`${name} is a damaged archive (${messageOf(error)}). Get it again.`);
  }
}
