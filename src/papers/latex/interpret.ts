/** Reads a LaTeX document much as TeX would, but for its text and headings alone. */
import { posix } from "node:path";
import type { PaperFiles } from "../files.js";
import { branch, CONDITIONALS, isConditional, setFlag } from "./conditionals.js";
import { INCLUDES, tokensOf } from "./includes.js";
import { DEFINITIONS, expand, ORIGINAL } from "./macros.js";
import { EVERYWHERE, PROSE } from "./prose.js";
import type { Document, Reader, Shared } from "./state.js";
import { type Budget, createStream } from "./stream.js";
import { STRUCTURE } from "./structure.js";
import { isCommand, LITERAL, PARAGRAPH, type Token } from "./tokens.js";

/** Documents redefine these to change their looks, which must not change their meaning. */
const FIXED = new Map(Object.entries({ ...DEFINITIONS, ...CONDITIONALS, ...INCLUDES, ...STRUCTURE }));
/** Authors also use these names for macros of their own. */
const REDEFINABLE = /^\\(Title|TITLE|papertitle|Abstract|import)$/;
const [IN_MATH, IN_TEXT] = [EVERYWHERE, { ...PROSE, ...EVERYWHERE }].map(
  (handlers) => new Map(Object.entries(handlers)),
);
const CLOSERS: Record<Token, Token> = { $: "$", $$: "$$", "\\(": "\\)", "\\[": "\\]" };
const MAX_NESTING = 20;

/** False if the token neither opens nor closes mathematics. */
function switchMath(reader: Reader, token: Token): boolean {
  if (reader.math === "$" && token === "$$") reader.write("$$");
  else if (reader.math === token || (!reader.math && Object.hasOwn(CLOSERS, token))) {
    reader.write(token);
    reader.math = reader.math ? undefined : CLOSERS[token];
  } else return false;
  return true;
}

function command(reader: Reader, given: Token): void {
  const token = given.replace(ORIGINAL, "");
  const macro = token === given ? reader.macros.get(token) : undefined;
  const fixed = macro && REDEFINABLE.test(token) ? undefined : FIXED.get(token);
  const handler = (reader.math ? IN_MATH : IN_TEXT).get(token);
  if (fixed) fixed(reader, token);
  else if (macro) expand(reader, token, macro);
  else if (handler) handler(reader, token);
  else if (isConditional(reader, token, reader.stream.peek())) branch(reader, token);
  else if (!setFlag(reader, token) && reader.math) {
    // After a macro's expansion, a letter may follow that must not join the command's name.
    reader.write(/[a-zA-Z]$/.test(token) && /^[a-zA-Z]/.test(reader.stream.peek() ?? "") ? `${token} ` : token);
  }
}

function typeset(text: string): string {
  return text.replace(/``|''/g, '"').replaceAll("---", "—").replaceAll("--", "–");
}

function run(reader: Reader): void {
  for (let token = reader.stream.next(); token !== undefined; token = reader.stream.next()) {
    if (switchMath(reader, token)) continue;
    if (isCommand(token)) command(reader, token);
    else if (token[0] === LITERAL) reader.write(token.slice(1));
    else if (token === PARAGRAPH) {
      // No formula spans paragraphs, so a stray dollar sign spoils only its own.
      reader.math = undefined;
      reader.write(token);
    } else if (reader.math) reader.write(token);
    else if (token !== "{" && token !== "}") reader.write(token === "~" || token === "&" ? " " : typeset(token));
  }
}

function createReader(shared: Shared, tokens: readonly Token[], depth: number, capture?: string[]): Reader {
  const nested = (inner: Shared, some: readonly Token[]): string => {
    const text: string[] = [];
    if (depth < MAX_NESTING) run(createReader(inner, some, depth + 1, text));
    return text.join("").replace(/\s+/g, " ").trim();
  };
  const reader: Reader = {
    ...shared,
    stream: createStream(tokens, shared.budget),
    capture,
    hidden: [],
    math: undefined,
    write(text) {
      shared.budget.left -= text.length >> 3;
      if (reader.hidden.length === 0)
        (capture ?? shared.document.parts[shared.document.parts.length - 1].text).push(text);
    },
    render: (some) => nested(shared, some),
    definitionsOf(some) {
      const apart = {
        ...shared,
        macros: new Map(),
        flags: new Map(),
        document: { ...emptyDocument(shared.document.main), included: shared.document.included },
      };
      nested(apart, some);
      return apart;
    },
  };
  return reader;
}

function emptyDocument(main: string): Document {
  const parts = [{ level: -1, title: "", appendix: false, text: [] }];
  return { main, hasBody: false, hasAbstract: false, appendix: false, parts, included: new Set(), warnings: new Set() };
}

export type Interpreted = Omit<Document, "title"> & { title: string };

export function interpret(files: PaperFiles, main: string, budget: Budget): Interpreted {
  const document = emptyDocument(main);
  const importFolders = new Map([[main, posix.dirname(main)]]);
  const reader = createReader(
    { files, budget, document, macros: new Map(), flags: new Map(), searchPath: [], importFolders },
    [],
    0,
  );
  reader.stream.push(tokensOf(reader, main), { kind: "file", name: main });
  run(reader);
  const [unclosed] = reader.hidden;
  if (unclosed && unclosed !== "preamble")
    document.warnings.add(`The environment ${unclosed} is never closed, so the text after it is missing.`);
  return { ...document, title: reader.render(document.title ?? []) };
}
