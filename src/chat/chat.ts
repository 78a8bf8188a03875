/** Messages in, a reply out. */
import { InputError } from "../common/errors.js";
import type { Sampled, Turn } from "../episode/episode.js";
import type { Message } from "../text/tokenizer.js";

export interface ChatRequest {
  messages: readonly Message[];
  /** The earlier turns of the episode, for a person to look at. */
  turns?: readonly Turn[];
  seed: number;
  maxTokens?: number;
  /** Constrains the reply to one of these texts. */
  choices?: readonly string[];
  /** When the messages go on from an earlier reply: all tokens up to its end, and its place among the messages. */
  history?: { tokens: readonly number[]; replyAt: number };
}

export interface ChatReply {
  text: string;
  stop: "end" | "length";
  sampled?: Sampled;
}

export interface Chat {
  /** A request that cannot be answered gets an error of its own, and the others go ahead. */
  reply(
    requests: readonly ChatRequest[],
    options: { session?: object; signal?: AbortSignal },
  ): Promise<(ChatReply | Error)[]>;
  /** The tokens of the whole prompt, where there is a model. */
  encode?(request: ChatRequest): number[];
}

/** A prompt that leaves the model no room to reply. Prompts are never cut to fit. */
export class ContextError extends InputError {
  override name = "ContextError";
}
