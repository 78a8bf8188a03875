import { z } from "zod";

export const messageSchema = z.object({
  role: z.enum(["system", "user", "assistant", "tool"]),
  content: z.string(),
  toolCalls: z.array(z.object({ name: z.string(), arguments: z.unknown(), id: z.string().optional() })).optional(),
  toolCallId: z.string().optional(),
});
export type Message = z.infer<typeof messageSchema>;

/** A string stands for one message from the user. */
export type Prompt = string | readonly Message[];

export function toMessages(prompt: Prompt): readonly Message[] {
  return typeof prompt === "string" ? [{ role: "user", content: prompt }] : prompt;
}

export interface ChatOptions {
  /** Whether to end with the opening of the assistant's turn. The default is true. */
  generate?: boolean;
  /** Further variables of the chat template, such as `tools` or `enable_thinking`. */
  variables?: Record<string, unknown>;
}

export interface Tokenizer {
  /** Any of these ends a reply. */
  readonly endTokens: readonly number[];
  /** With `document`, adds what the model expects around a text of its own, such as a beginning token. */
  encode(text: string, options?: { document?: boolean }): number[];
  decode(tokens: readonly number[]): string;
  /** Applies the chat template. */
  render(messages: readonly Message[], options?: ChatOptions): string;
  /** The contents of the files from which `transformers` loads this tokenizer, by name. */
  readonly files: Readonly<Record<string, string>>;
}
