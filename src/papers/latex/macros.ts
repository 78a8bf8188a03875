/** Defining and expanding macros. */
import { each, type Handlers, type Macro, type Reader } from "./state.js";
import { plain } from "./stream.js";
import { isCommand, type Token } from "./tokens.js";

/** After this mark, a command has its built-in meaning even if a macro has taken its name, as `\let` needs. */
export const ORIGINAL = "\\\u0001";
const MAX_DEPTH = 60;
const MAX_EXPANSION = 200_000;

function readArguments({ stream }: Reader, { parameters, fallback, delimiters = [] }: Macro): Token[][] {
  if (delimiters[0]) stream.accept(delimiters[0]);
  return Array.from({ length: parameters }, (_, i) => {
    const end = delimiters[i + 1];
    if (i === 0 && fallback) return stream.optional() ?? fallback;
    return (end && stream.until(end)) || stream.argument();
  });
}

export function expand(reader: Reader, name: Token, macro: Macro): void {
  const { stream } = reader;
  const values = readArguments(reader, macro);
  const pieces = macro.body.map((token) =>
    /^#\d$/.test(token) ? (values[Number(token[1]) - 1] ?? []) : [token.startsWith("##") ? token.slice(1) : token],
  );
  if (stream.frames.length < MAX_DEPTH && pieces.reduce((size, { length }) => size + length, 0) < MAX_EXPANSION) {
    stream.push(pieces.flat(), { kind: "macro", name });
    return;
  }
  reader.macros.delete(name);
  reader.document.warnings.add(`The macro ${name} expands without end, and was left out.`);
  const outermost = stream.frames.find((frame) => frame.name === name);
  if (outermost) stream.leave(outermost);
}

function readDefinition({ stream }: Reader): Macro {
  const parameters = Math.min(9, Math.max(0, Number.parseInt(plain(stream.optional()), 10) || 0));
  return { parameters, fallback: stream.optional(), body: stream.argument() };
}

function define({ macros }: Reader, name: Token | undefined, macro: Macro): void {
  if (isCommand(name)) macros.set(name, macro);
}

function readName({ stream }: Reader): Token | undefined {
  stream.accept("*");
  const [first] = stream.argument().filter((token) => token !== " ");
  return first === "\\csname" ? `\\${plain(stream.until("\\endcsname"))}` : first;
}

export const DEFINITIONS: Handlers = {
  ...each("newcommand renewcommand providecommand DeclareRobustCommand newrobustcmd", (reader, command) => {
    const [name, macro] = [readName(reader), readDefinition(reader)];
    if (command !== "\\providecommand" || !reader.macros.has(name ?? "")) define(reader, name, macro);
  }),
  ...each("NewDocumentCommand RenewDocumentCommand DeclareDocumentCommand", (reader) => {
    const [name, signature, body] = [readName(reader), plain(reader.stream.argument()), reader.stream.argument()];
    if (/^[m ]*$/.test(signature))
      define(reader, name, { parameters: Math.min(9, signature.replaceAll(" ", "").length), body });
  }),
  ...each("def gdef edef xdef", (reader) => {
    const { stream } = reader;
    const name = readName(reader);
    const pattern = stream.until("{");
    if (!pattern) return;
    stream.push(["{"]);
    const delimiters: Macro["delimiters"] = [undefined];
    for (const token of pattern) {
      if (/^#\d$/.test(token)) delimiters.push(undefined);
      else if (token !== " ") delimiters[delimiters.length - 1] ??= token;
    }
    const body = stream.argument();
    if (name === "\\input@path")
      reader.searchPath.splice(
        0,
        Number.POSITIVE_INFINITY,
        ...plain(body)
          .split(/[{}]/)
          .filter((path) => path.trim())
          .slice(0, 50),
      );
    else define(reader, name, { parameters: Math.min(9, delimiters.length - 1), delimiters, body });
  }),
  "\\let"(reader) {
    const name = readName(reader);
    reader.stream.accept("=");
    const [value = ""] = reader.stream.argument();
    if (name?.startsWith("\\if") && /^\\if(true|false)$/.test(value))
      reader.flags.set(name.slice(3), value === "\\iftrue");
    else
      define(
        reader,
        name,
        reader.macros.get(value) ?? { parameters: 0, body: isCommand(value) ? [ORIGINAL + value] : [] },
      );
  },
  "\\DeclareMathOperator"(reader) {
    define(reader, readName(reader), {
      parameters: 0,
      body: ["\\operatorname", "{", ...reader.stream.argument(), "}"],
    });
  },
  ...each("newenvironment renewenvironment", (reader) => {
    reader.stream.accept("*");
    const name = plain(reader.stream.argument());
    reader.macros.set(`\\begin{${name}}`, readDefinition(reader));
    reader.macros.set(`\\end{${name}}`, { parameters: 0, body: reader.stream.argument() });
  }),
  "\\excludecomment"({ stream, flags }) {
    flags.set(`hide ${plain(stream.argument())}`, true);
  },
};
