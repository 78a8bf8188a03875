/**
 * Extends a conversation without tokenising it again. Doing so could change the ids of an earlier reply, and some
 * templates rewrite earlier turns (Qwen3 drops their thinking), so that a turn would be no prefix of the next.
 */
import type { ChatOptions, Message, Tokenizer } from "./tokenizer.js";

const MARK = "\u{F0000}reply\u{F0000}";

/**
 * The tokens that follow the reply `messages[at]`, whose own tokens end with `lastToken`. Undefined when the template
 * does not show that reply as it is.
 */
export function tokensAfterReply(
  tokenizer: Tokenizer,
  messages: readonly Message[],
  at: number,
  lastToken: number | undefined,
  options?: ChatOptions,
): number[] | undefined {
  const parts = tokenizer.render(messages.with(at, { role: "assistant", content: MARK }), options).split(MARK);
  if (parts.length !== 2) return undefined;
  const tokens = tokenizer.encode(parts[1]);
  const isEnd = (token: number | undefined) => tokenizer.endTokens.includes(token as number);
  // The template closes the turn, which the model has done already unless it was cut short.
  return isEnd(lastToken) && isEnd(tokens[0]) ? tokens.slice(1) : tokens;
}
