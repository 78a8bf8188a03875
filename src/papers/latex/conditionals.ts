/** TeX's conditionals, which end with `\fi`, and LaTeX's, which take their branches as arguments. */
import { each, type Handlers, type Reader } from "./state.js";
import { plain } from "./stream.js";
import { isCommand, type Token } from "./tokens.js";

/** They start with "if" but have no `\fi`. */
const FUNCTIONS = /^\\if(f|thenelse|toggle|bool|boolexpr|def|undef|csdef|defempty|strempty|strequal|blank|numcomp)$/;
/** Skipping more than this for a condition that could not be decided is worth a warning. */
const NOTABLE = 100;

/** `following` tells an unknown function, which takes a group, from a class's conditional. */
export function isConditional({ macros, flags }: Reader, token: Token, following: Token | undefined): boolean {
  if (!token.startsWith("\\if") || FUNCTIONS.test(token) || macros.has(token)) return false;
  return following !== "{" || flags.has(token.slice(3)) || /^\\if(true|false|mmode)$/.test(token);
}

/** Skips to the matching `\fi`, or `\else`. If there is none, nothing is skipped. Returns how much was. */
function skipBranch(reader: Reader, stopAtElse: boolean): number {
  const { stream } = reader;
  for (let ahead = 0, depth = 0; ; ahead++) {
    const token = stream.peek(ahead);
    if (token === undefined) {
      reader.document.warnings.add("A conditional has no \\fi, so its text was kept.");
      return 0;
    }
    if (depth === 0 && (token === "\\fi" || (stopAtElse && token === "\\else"))) {
      for (let i = 0; i <= ahead; i++) stream.next();
      return ahead;
    }
    if (token === "\\fi") depth--;
    else if (token === "\\newif") ahead += stream.peek(ahead + 1) === " " ? 2 : 1;
    else if (isConditional(reader, token, stream.peek(ahead + 1))) depth++;
  }
}

function compareNumbers(reader: Reader): boolean | undefined {
  const { stream } = reader;
  let text = "";
  for (let count = 0; count < 8 && !/[<=>]\s*-?\d+$/.test(text); count++) {
    const token = stream.peek();
    if (token === undefined || !(reader.macros.has(token) || /^([-\d<=> ]+|\\pdfoutput)$/.test(token))) break;
    text += isCommand(stream.next()) ? plain(reader.macros.get(token)?.body ?? ["1"]) : token;
  }
  const [, a, relation, b] = /^\s*(-?\d+)\s*([<=>])\s*(-?\d+)$/.exec(text) ?? [];
  return relation === undefined ? undefined : "<=>"[Math.sign(Number(a) - Number(b)) + 1] === relation;
}

/** Undefined if it cannot be told. */
function decide(reader: Reader, command: Token): boolean | undefined {
  const { stream, macros, flags } = reader;
  function meaning([token]: Token[]): string | undefined {
    if (macros.has(token) || token === "\\empty") return plain(macros.get(token)?.body);
    return isCommand(token) ? undefined : token;
  }
  if (command === "\\iftrue" || command === "\\iffalse") return command === "\\iftrue";
  if (command === "\\ifmmode") return reader.math !== undefined;
  if (command === "\\ifdefined") return macros.has(stream.argument()[0]);
  if (command === "\\if" || command === "\\ifx") {
    const [a, b] = [stream.argument(), stream.argument()].map(meaning);
    return a === b;
  }
  return command === "\\ifnum" ? compareNumbers(reader) : flags.get(command.slice(3));
}

/** One that cannot be decided is false, as every new conditional is. */
export function branch(reader: Reader, command: Token): void {
  const value = decide(reader, command);
  if (!value && skipBranch(reader, true) > NOTABLE && value === undefined && reader.hidden.length === 0) {
    reader.document.warnings.add(`${command} could not be decided, and was taken to be false.`);
  }
}

/** Handles `\drafttrue` and the like. False means that the command is none of them. */
export function setFlag({ flags }: Reader, command: Token): boolean {
  const [, name, value] = /^\\(.+)(true|false)$/.exec(command) ?? [];
  return name !== undefined && flags.set(name, value === "true") !== undefined;
}

function evaluate(reader: Reader, test: Token[]): boolean | undefined {
  const [, not, kind, first, second] =
    /^(\\not\s*)?\\(boolean|equal|isundefined|isempty)\s*\{([^{}]*)\}(?:\s*\{([^{}]*)\})?$/i.exec(plain(test)) ?? [];
  const value = (text = "") => plain(reader.macros.get(text.trim())?.body ?? [text]);
  const results: Record<string, () => boolean | undefined> = {
    boolean: () => reader.flags.get(first.trim()),
    equal: () => value(first) === value(second),
    isundefined: () => !reader.macros.has(first.trim()),
    isempty: () => first === "",
  };
  const result = results[kind]?.();
  return result === undefined ? undefined : result !== (not !== undefined);
}

/** Where the condition cannot be decided, the branch with more in it is the safer one to keep. */
export function choose({ stream }: Reader, value: boolean | undefined): void {
  const [yes, no] = [stream.argument(), stream.argument()];
  stream.push((value ?? yes.length >= no.length) ? yes : no);
}

export const CONDITIONALS: Handlers = {
  "\\newif": ({ stream, flags }) => flags.set(plain(stream.argument()).slice(3), false),
  "\\else": (reader) => skipBranch(reader, false),
  "\\fi": () => undefined,
  ...each("newboolean provideboolean newbool providebool newtoggle providetoggle", ({ stream, flags }) => {
    const name = plain(stream.argument());
    flags.set(name, flags.get(name) ?? false);
  }),
  ...each("setboolean setbool settoggle", ({ stream, flags }) =>
    flags.set(plain(stream.argument()), plain(stream.argument()).toLowerCase() === "true"),
  ),
  ...each("booltrue boolfalse toggletrue togglefalse", ({ stream, flags }, command) =>
    flags.set(plain(stream.argument()), command.endsWith("true")),
  ),
  "\\ifthenelse": (reader) => choose(reader, evaluate(reader, reader.stream.argument())),
  ...each("iftoggle ifbool", (reader) => choose(reader, reader.flags.get(plain(reader.stream.argument())))),
  ...each("ifdef ifundef", (reader, command) =>
    choose(reader, reader.macros.has(plain(reader.stream.argument())) === (command === "\\ifdef")),
  ),
  "\\@ifundefined": (reader) => choose(reader, !reader.macros.has(`\\${plain(reader.stream.argument())}`)),
  "\\@ifstar"({ stream }) {
    const [starred, other] = [stream.argument(), stream.argument()];
    stream.push(stream.accept("*") ? starred : other);
  },
};
