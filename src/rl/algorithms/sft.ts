/**
 * Supervised fine-tuning: cross-entropy on the demonstrated replies, each with the token that ends it. A conversation
 * is tokenised turn by turn, as a rollout would be, so the model trains on what it will later see.
 */
import { ContextError } from "../../chat/chat.js";
import { checkLength } from "../../chat/engine-chat.js";
import { InputError } from "../../common/errors.js";
import type { Row, Weights } from "../../engine/contract.js";
import type { Episode } from "../../episode/episode.js";
import { tokensAfterReply } from "../../text/continuation.js";
import type { Message, Tokenizer } from "../../text/tokenizer.js";

export interface Conversation {
  messages: Message[];
  /** The places of the messages to learn. One that was cut short is not `closed`, and teaches no ending. */
  replies: { at: number; closed: boolean }[];
}

export function conversationsOf({ turns }: Episode): Conversation[] {
  const conversations: Conversation[] = [];
  for (const { continues, messages, reply, stop } of turns) {
    if (!continues) conversations.push({ messages: [], replies: [] });
    const last = conversations[conversations.length - 1];
    last.messages.push(...messages, { role: "assistant", content: reply });
    last.replies.push({ at: last.messages.length - 1, closed: stop === "end" });
  }
  return conversations;
}

/** The last message as the template writes it, up to the template's own end token. */
function replyTokens(tokenizer: Tokenizer, messages: readonly Message[], variables: Record<string, unknown>): number[] {
  const before = tokenizer.render(messages.slice(0, -1), { variables });
  const whole = tokenizer.render(messages, { variables, generate: false });
  const tokens = tokenizer.encode(
    whole.startsWith(before) ? whole.slice(before.length) : messages[messages.length - 1].content,
  );
  const end = tokens.findLastIndex((token) => tokenizer.endTokens.includes(token));
  return end < 0 ? [...tokens, ...tokenizer.endTokens.slice(0, 1)] : tokens.slice(0, end + 1);
}

export function demonstrationRows(
  { messages, replies }: Conversation,
  model: Pick<Weights, "tokenizer" | "context">,
  variables: Record<string, unknown>,
): Row[] {
  const { tokenizer, context } = model;
  const rows: { tokens: number[]; targets: number[] }[] = [];
  for (const { content } of messages) checkLength(content, context, "A message");
  replies.forEach(({ at, closed }, i) => {
    const prompt = messages.slice(0, at);
    const added =
      i > 0
        ? tokensAfterReply(tokenizer, prompt, replies[i - 1].at, rows.at(-1)?.tokens.at(-1), { variables })
        : undefined;
    if (!added) rows.push({ tokens: [], targets: [] });
    const row = rows[rows.length - 1];
    row.tokens = row.tokens.concat(added ?? tokenizer.encode(tokenizer.render(prompt, { variables })));
    if (row.tokens.length === 0) throw new InputError("The prompt is empty.");
    const reply = replyTokens(tokenizer, messages.slice(0, at + 1), variables);
    for (const token of closed ? reply : reply.slice(0, -1)) row.targets.push(row.tokens.push(token) - 1);
    if (row.tokens.length > context) {
      throw new ContextError(
        `The conversation reaches ${row.tokens.length} tokens, and the model's context holds ${context}. Shorten it.`,
      );
    }
  });
  return rows.filter(({ targets }) => targets.length > 0);
}
