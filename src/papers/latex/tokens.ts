/**
 * LaTeX as tokens: a command with its backslash, one of the special characters, `#1`, a space, a paragraph break, a
 * run of plain text, or verbatim text after LITERAL. Comments are gone, and braces always balance.
 */
export type Token = string;

export const PARAGRAPH = "\n\n";
export const LITERAL = "\0";

const TOKEN = /\\[a-zA-Z@]+|\\[\s\S]?|%[^\n]*\n?[ \t]*|\s+|#+\d?|\$\$?|[{}[\]~*&=(),;:|/]|[^\\%\s#${}[\]~*&=(),;:|/]+/y;
const VERBATIM =
  /[ \t]*\{(verbatim\*?|Verbatim|lstlisting|minted|alltt|comment|CCSXML|verbatimwrite|filecontents\*?)\}/y;
const HIDDEN = /^(comment|CCSXML|verbatimwrite|filecontents)/;
/** Their arguments may hold a percent sign, or half a pair of braces. */
const INLINE: Record<string, RegExp> = {
  "\\verb": /\*?([^a-zA-Z\s*])(.{0,500}?)\1/y,
  "\\lstinline": /(?:\[[^\]\n]{0,200}\])?([^a-zA-Z\s{[])(.{0,500}?)\1/y,
  "\\url": /(\{)([^{}\\#\n]{0,2000}(?:#[a-zA-Z][^{}\\\n]{0,500})?)\}/y,
  "\\href": /(\{)([^{}\\\n]{0,2000})\}/y,
};

export function isCommand(token: Token | undefined): token is `\\${string}` {
  return token?.[0] === "\\";
}

function matchAt(pattern: RegExp, text: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

/** Returns how many braces had no partner. They are removed, so that no argument can run to the end of the paper. */
function balance(tokens: Token[]): number {
  const [open, stray]: number[][] = [[], []];
  tokens.forEach((token, at) => {
    if (token === "{") open.push(at);
    else if (token === "}" && open.pop() === undefined) stray.push(at);
  });
  for (const at of open.concat(stray)) tokens[at] = LITERAL;
  return open.length + stray.length;
}

export function tokenise(source: string): { tokens: Token[]; strayBraces: number } {
  const text = source.replace(/\r\n?/g, "\n").replaceAll(LITERAL, "");
  const tokens: Token[] = [];
  const unclosed = new Set<string>();
  for (let at = 0; at < text.length; ) {
    const [token] = matchAt(TOKEN, text, at) as RegExpExecArray;
    at += token.length;
    const inline = Object.hasOwn(INLINE, token) ? matchAt(INLINE[token], text, at) : null;
    const block = token === "\\begin" ? matchAt(VERBATIM, text, at) : null;
    const closing = block && !unclosed.has(block[1]) ? `\\end{${block[1]}}` : undefined;
    const end = closing ? text.indexOf(closing, at) : -1;
    if (block && closing && end >= 0) {
      const body = text.slice(at + block[0].length, end).replace(/^[[{][^\n]*/, "");
      if (!HIDDEN.test(block[1])) tokens.push(PARAGRAPH, LITERAL + body, PARAGRAPH);
      at = end + closing.length;
    } else if (inline) {
      tokens.push(...(token === "\\href" ? [token, "{", "}"] : [LITERAL + inline[2]]));
      at += inline[0].length;
    } else if (token[0] === "%") {
      // A comment takes its line's end with it, but a blank line after it still ends the paragraph.
      if (text[at] === "\n") tokens.push(PARAGRAPH);
    } else if (/^\s/.test(token)) tokens.push(token.indexOf("\n") === token.lastIndexOf("\n") ? " " : PARAGRAPH);
    else tokens.push(token);
    if (block && end < 0) unclosed.add(block[1]);
  }
  return { tokens, strayBraces: balance(tokens) };
}
