/** The files of one paper, by their paths within it. Nothing outside can be reached through them. */
import { type Dirent, readdirSync, readFileSync, realpathSync, statSync } from "node:fs";
import { isAbsolute, join, posix, relative, sep } from "node:path";
import { InputError } from "../common/errors.js";
import { cannotRead, encodingOf } from "../common/files.js";
import { formatBytes } from "../common/numbers.js";
import { tokenise } from "./latex/tokens.js";

export interface PaperFiles {
  readonly paths: readonly string[];
  /** The first of these paths that exists, or else the first that does in another letter case. */
  find(paths: readonly string[]): string | undefined;
  /** The one file with this name, with or without `.tex`, in any folder. */
  named(name: string): string | undefined;
  text(path: string): string;
  tokens(path: string): ReturnType<typeof tokenise>;
}

export const MAX_FILES = 20_000;
/** Of all the files that are read as text. A long book has a tenth of that. */
const MAX_TEXT_BYTES = 20e6;

/** Older papers are in Latin-1. */
function decode(bytes: Uint8Array): string {
  try {
    return new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes);
  } catch {
    return new TextDecoder("windows-1252").decode(bytes);
  }
}

function remembered<T>(make: (path: string) => T): (path: string) => T {
  const known = new Map<string, T>();
  return (path) => known.get(path) ?? (known.set(path, make(path)).get(path) as T);
}

/** macOS leaves a shadow of each file in archives and on foreign disks. */
const SHADOW = /(^|\/)(\._|__MACOSX\/)/;

export function createFiles(entries: ReadonlyMap<string, { size(): number; read(): Uint8Array }>): PaperFiles {
  const paths = [...entries.keys()].filter((path) => !SHADOW.test(path)).sort();
  const folded = new Map(paths.map((path) => [path.normalize().toLowerCase(), path]));
  let bytes = 0;
  const text = remembered((path) => {
    const entry = entries.get(path);
    bytes += entry?.size() ?? 0;
    if (bytes > MAX_TEXT_BYTES)
      throw new InputError(
        `With ${path}, the paper has more than ${formatBytes(MAX_TEXT_BYTES)} of LaTeX, which is the limit.`,
      );
    return entry ? decode(entry.read()) : "";
  });
  return {
    paths,
    find: (wanted) =>
      wanted.find((path) => entries.has(path)) ??
      wanted.map((path) => folded.get(path.normalize().toLowerCase())).find(Boolean),
    named: remembered((name) => {
      const found = paths.filter((path) => [name, `${name}.tex`].includes(posix.basename(path)));
      return found.length === 1 ? found[0] : "";
    }),
    text,
    tokens: remembered((path) => tokenise(text(path))),
  };
}

function isFileInside(root: string, path: string): boolean {
  try {
    const route = relative(root, realpathSync(path));
    return route.split(sep)[0] !== ".." && !isAbsolute(route) && statSync(path).isFile();
  } catch {
    return false;
  }
}

/**
 * A link counts only if it leads to a file within the folder. With `partly`, a folder of too many files is listed
 * as far as the limit, nearest first, instead of being refused.
 */
export function folderFiles(folder: string, partly = false): PaperFiles {
  const root = realpathSync(folder);
  const entries = new Map<string, { size(): number; read(): Uint8Array }>();
  const queue = [""];
  for (const inner of queue) {
    if (entries.size + queue.length > MAX_FILES) {
      if (partly) break;
      throw new InputError(`${folder} holds more than ${MAX_FILES} files. Give the paper's own folder.`);
    }
    for (const entry of list(join(root, inner), inner === "")) {
      const [path, file] = [posix.join(inner, entry.name), join(root, inner, entry.name)];
      if (entry.isDirectory() && !/^(\.|node_modules$)/.test(entry.name)) queue.push(path);
      else if (entry.isFile() || (entry.isSymbolicLink() && isFileInside(root, file)))
        entries.set(path, { size: () => statSync(file).size, read: () => readBytes(file) });
    }
  }
  return createFiles(entries);
}

export function readBytes(file: string): Buffer {
  try {
    return readFileSync(file);
  } catch (error) {
    throw cannotRead(file, error);
  }
}

/** A closed subfolder counts as empty. Whatever the paper needs from it is then reported as missing. */
function list(folder: string, essential: boolean): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch (error) {
    if (essential) throw cannotRead(folder, error);
    return [];
  }
}
