/** The tokens that are still to be read. Macros and included files put theirs in front. */
import { InputError } from "../../common/errors.js";
import { LITERAL, PARAGRAPH, type Token } from "./tokens.js";

/** A macro or a file that is being read. */
export interface Frame {
  kind: "macro" | "file";
  name: string;
  /** How many tokens come after it. */
  floor: number;
}

export interface Stream {
  /** From the outermost to the one that the last token came from. */
  readonly frames: readonly Frame[];
  next(): Token | undefined;
  /** Looks `ahead` tokens further without reading. */
  peek(ahead?: number): Token | undefined;
  push(tokens: readonly Token[], frame?: Omit<Frame, "floor">): void;
  /** Drops what is left of a frame. */
  leave(frame: Frame): void;
  skipSpaces(): void;
  /** Reads `token` if it comes next, after any spaces. */
  accept(token: Token): boolean;
  /** A group without its braces, or else one command or character. */
  argument(): Token[];
  /** What stands in square brackets, if they come next. */
  optional(): Token[] | undefined;
  /** What comes before `end`, which is read too. If it is not in this paragraph, nothing is read. */
  until(end: Token, acrossParagraphs?: boolean): Token[] | undefined;
}

/** Every token that is moved or looked at is paid for, which bounds the time that any input can take. */
export interface Budget {
  left: number;
}

export class TooComplex extends InputError {}

const MAX_DELIMITED = 2000;

export function createStream(first: readonly Token[], budget: Budget): Stream {
  const stack: Token[] = [];
  const frames: Frame[] = [];
  function pay(tokens: number): void {
    budget.left -= tokens;
    if (budget.left < 0)
      throw new TooComplex("The LaTeX is too large, or its macros and includes multiply without end.");
  }

  const stream: Stream = {
    frames,
    next() {
      // Only now, so that a macro whose last token calls it again is still seen to be running.
      while (frames.length > 0 && frames[frames.length - 1].floor >= stack.length) frames.pop();
      return stack.pop();
    },
    peek(ahead = 0) {
      pay(1);
      return stack[stack.length - 1 - ahead];
    },
    push(tokens, frame) {
      pay(tokens.length + 1);
      if (frame) frames.push({ ...frame, floor: stack.length });
      for (let i = tokens.length - 1; i >= 0; i--) stack.push(tokens[i]);
    },
    leave({ floor }) {
      stack.length = Math.min(stack.length, floor);
    },
    skipSpaces() {
      while (stack.at(-1) === " ") stream.next();
    },
    accept(token) {
      let ahead = 0;
      while (stream.peek(ahead) === " ") ahead++;
      if (stream.peek(ahead) !== token) return false;
      stream.skipSpaces();
      stream.next();
      return true;
    },
    argument() {
      stream.skipSpaces();
      if (stack.length === 0 || stack.at(-1) === "}" || stack.at(-1) === PARAGRAPH) return [];
      const token = stream.next() as Token;
      if (token !== "{") {
        const size =
          /^[\\#]/.test(token) || token[0] === LITERAL
            ? token.length
            : String.fromCodePoint(token.codePointAt(0) as number).length;
        if (size < token.length) stack.push(token.slice(size));
        return [token.slice(0, size)];
      }
      const tokens: Token[] = [];
      for (let depth = 1, inner = stream.next(); inner !== undefined; inner = stream.next()) {
        if (inner === "{") depth++;
        if (inner === "}" && --depth === 0) break;
        tokens.push(inner);
      }
      return tokens;
    },
    optional() {
      if (!stream.accept("[")) return undefined;
      const tokens = stream.until("]");
      if (!tokens) stack.push("[");
      return tokens;
    },
    until(end, acrossParagraphs = false) {
      for (let ahead = 0, depth = 0; ahead < MAX_DELIMITED && depth >= 0; ahead++) {
        const token = stream.peek(ahead);
        if (token === end && depth === 0)
          return Array.from({ length: ahead + 1 }, () => stream.next() as Token).slice(0, -1);
        if (token === undefined || (token === PARAGRAPH && depth === 0 && !acrossParagraphs)) break;
        depth += Number(token === "{") - Number(token === "}");
      }
      return undefined;
    },
  };
  stream.push(first);
  return stream;
}

export function plain(tokens: readonly Token[] = []): string {
  return tokens.join("").replaceAll(LITERAL, "").trim();
}
