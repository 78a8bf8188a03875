/** Every way to include a file. Only the paper's own files can be named. */
import { posix } from "node:path";
import { choose } from "./conditionals.js";
import { each, type Handlers, type Reader } from "./state.js";
import { type Frame, plain } from "./stream.js";
import { isCommand, type Token } from "./tokens.js";

const MAX_NESTING = 40;
/** Drawings and bibliographies, which would be dropped anyway. */
const NOT_TEXT = /\.(bbl|tikz|pgf|pdf_tex|eps_tex|pdf_t|pstex_t|pdf|png|jpe?g|eps)$|^glyphtounicode/i;

export function currentFile({ stream }: Reader): Frame | undefined {
  return stream.frames.findLast(({ kind }) => kind === "file");
}

/** With macros expanded. One that is unknown stays, so that the warning shows it. */
function pathOf({ macros }: Reader, tokens: readonly Token[]): string {
  let flat = tokens.slice(0, 100);
  for (let depth = 0; depth < 5; depth++)
    flat = flat.flatMap((token) => macros.get(token)?.body.slice(0, 100) ?? token).slice(0, 100);
  return plain(flat.filter((token, i) => !/^[{}]$/.test(token) && !(token === " " && isCommand(flat[i - 1]))))
    .replaceAll("\\_", "_")
    .replaceAll('"', "");
}

function importFolder(reader: Reader): string {
  return reader.importFolders.get(currentFile(reader)?.name ?? "") ?? posix.dirname(reader.document.main);
}

/** Where TeX would look, and then where the author may have run it from. */
function find(reader: Reader, path: string, ending = ".tex"): string | undefined {
  const home = posix.dirname(reader.document.main);
  const folders = [
    importFolder(reader),
    home,
    ...reader.searchPath.map((folder) => posix.join(home, folder)),
    posix.dirname(currentFile(reader)?.name ?? "."),
    ".",
  ];
  const names = path.toLowerCase().endsWith(ending) ? [path] : [path + ending, path];
  if (posix.isAbsolute(path)) return undefined;
  reader.budget.left -= 100 * folders.length;
  return reader.files.find(folders.flatMap((folder) => names.map((name) => posix.join(folder, name))));
}

export function tokensOf({ files, document }: Pick<Reader, "files" | "document">, file: string): Token[] {
  const { tokens, strayBraces } = files.tokens(file);
  if (strayBraces > 0) document.warnings.add(`In ${file}, ${strayBraces} of the braces had no partner.`);
  return tokens;
}

function include(reader: Reader, path: string, folder?: (file: string) => string): void {
  const { document, stream } = reader;
  if (NOT_TEXT.test(path) || reader.hidden.some((name) => name !== "preamble")) return;
  let file = find(reader, path);
  if (!file && path.includes("\\")) {
    file = reader.files.named(posix.basename(path));
    if (file)
      document.warnings.add(`The include ${path} has an unknown macro in its path, and was taken to be ${file}.`);
  }
  const open = stream.frames.filter(({ kind }) => kind === "file");
  if (!file) document.warnings.add(`The include ${path} is not among the paper's files.`);
  else if (open.length > MAX_NESTING || open.some(({ name }) => name === file))
    document.warnings.add(`${file} includes itself, or is nested too deeply.`);
  else {
    reader.importFolders.set(file, folder?.(file) ?? importFolder(reader));
    document.included.add(file);
    stream.push([...tokensOf(reader, file), " "], { kind: "file", name: file });
  }
}

/** `\input file` needs no braces. */
function readPath(reader: Reader): string {
  const { stream } = reader;
  stream.optional();
  stream.skipSpaces();
  if (stream.peek() === "{") return pathOf(reader, stream.argument());
  const tokens: Token[] = [];
  while (tokens.length < 20 && /^(?![\s}])(?!\\relax)./.test(stream.peek() ?? "")) tokens.push(stream.next() as Token);
  return pathOf(reader, tokens);
}

/** A style file's own machinery would only confuse the reader, so only its plain definitions are taken. */
function usePackage(reader: Reader): void {
  reader.stream.optional();
  for (const name of pathOf(reader, reader.stream.argument()).split(",")) {
    const file = find(reader, name.trim(), ".sty");
    if (!file?.toLowerCase().endsWith(".sty") || reader.document.included.has(file)) continue;
    reader.document.included.add(file);
    const { macros, flags } = reader.definitionsOf(reader.files.tokens(file).tokens);
    for (const [flag, value] of flags) reader.flags.set(flag, value);
    for (const [command, macro] of macros) {
      if (![command, ...macro.body].some((token) => token.includes("@"))) reader.macros.set(command, macro);
    }
  }
}

export const INCLUDES: Handlers = {
  ...each("input include @input @@input", (reader) => include(reader, readPath(reader))),
  ...each("subfile subfileinclude", (reader) => include(reader, readPath(reader), posix.dirname)),
  ...each("import subimport inputfrom subinputfrom includefrom subincludefrom", (reader) => {
    reader.stream.accept("*");
    const [folder, name] = [pathOf(reader, reader.stream.argument()), pathOf(reader, reader.stream.argument())];
    const depth = posix.normalize(name).split("/").length;
    include(reader, posix.join(folder, name), (file) => posix.join(file, "../".repeat(depth)));
  }),
  "\\IfFileExists": (reader) => choose(reader, find(reader, readPath(reader)) !== undefined),
  "\\InputIfFileExists"(reader) {
    const [path, yes, no] = [reader.stream.argument(), reader.stream.argument(), reader.stream.argument()];
    reader.stream.push(find(reader, pathOf(reader, path)) ? [...yes, "\\input", "{", ...path, "}"] : no);
  },
  ...each("usepackage RequirePackage", usePackage),
  "\\endinput"(reader) {
    const file = currentFile(reader);
    if (file) reader.stream.leave(file);
  },
};
