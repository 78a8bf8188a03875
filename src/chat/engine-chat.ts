/** A chat over an engine's weights. Replies keep the tokens as they were sampled. */
import { InputError } from "../common/errors.js";
import type { SampleOptions, SampleRequest, Weights } from "../engine/contract.js";
import { tokensAfterReply } from "../text/continuation.js";
import { type Chat, type ChatReply, type ChatRequest, ContextError } from "./chat.js";

export interface Sampling extends Pick<SampleOptions, "temperature" | "topK" | "topP"> {
  maxTokens: number;
  /** Variables of the chat template, such as `enable_thinking`. */
  template?: Record<string, unknown>;
}

/** No tokenizer's tokens are nearly this long on average, so a longer text is refused without being tokenised. */
const MAX_CHARACTERS_PER_TOKEN = 100;

export function checkLength(text: string, context: number, what: string): void {
  if (text.length <= MAX_CHARACTERS_PER_TOKEN * context) return;
  throw new ContextError(
    `${what} has ${text.length} characters, far more than the model's context of ${context} tokens holds. Shorten it.`,
  );
}

export function engineChat(weights: Weights, sampling: Sampling): Chat {
  const { tokenizer, context } = weights;
  const { temperature = 1, topK, topP } = sampling;
  const templateOptions = { variables: sampling.template };
  const encodedChoices = new WeakMap<readonly string[], number[][]>();

  /** `added` is what follows the history, if the prompt extends it. */
  function encode({ messages, history }: ChatRequest): { prompt: number[]; added?: number[] } {
    for (const { content } of messages) checkLength(content, context, "A message");
    const added =
      history && tokensAfterReply(tokenizer, messages, history.replyAt, history.tokens.at(-1), templateOptions);
    return {
      prompt: added ? [...history.tokens, ...added] : tokenizer.encode(tokenizer.render(messages, templateOptions)),
      added,
    };
  }

  function encodeChoices(choices: readonly string[]): number[][] {
    let encoded = encodedChoices.get(choices);
    if (!encoded) {
      const plain = choices.map((choice) => tokenizer.encode(choice));
      const startsAnother = (a: number[]) =>
        plain.some((b) => b.length > a.length && a.every((token, i) => token === b[i]));
      encoded = plain.map((tokens) =>
        tokens.length === 0 || startsAnother(tokens) ? [...tokens, tokenizer.endTokens[0]] : tokens,
      );
      encodedChoices.set(choices, encoded);
    }
    return encoded;
  }

  function prepare(request: ChatRequest): (SampleRequest & { added?: number[] }) | Error {
    try {
      const { prompt, added } = encode(request);
      if (prompt.length === 0) throw new InputError("The prompt is empty.");
      if (prompt.length >= context) {
        throw new ContextError(
          `The prompt has ${prompt.length} tokens, and the model's context holds ${context}, reply included. Shorten the prompt.`,
        );
      }
      const choices = request.choices && encodeChoices(request.choices);
      // A choice is never cut short.
      const maxTokens = choices
        ? choices.reduce((most, { length }) => Math.max(most, length), 0)
        : (request.maxTokens ?? sampling.maxTokens);
      return { prompt, added, choices, maxTokens, seed: request.seed };
    } catch (error) {
      return error as Error;
    }
  }

  return {
    encode: (request) => encode(request).prompt,
    async reply(requests, { session, signal }) {
      const prepared = requests.map(prepare);
      const valid = prepared.filter((one): one is SampleRequest => !(one instanceof Error));
      const samples = await weights.sample(valid, { temperature, topK, topP, session, signal });
      let next = 0;
      return prepared.map((one): ChatReply | Error => {
        if (one instanceof Error) return one;
        const { tokens, logprobs, allowed, stop } = samples[next++];
        const spoken = tokenizer.endTokens.includes(tokens[tokens.length - 1]) ? tokens.slice(0, -1) : tokens;
        const prompt = one.added ?? (one.prompt as number[]);
        return {
          text: tokenizer.decode(spoken),
          stop,
          sampled: { prompt, extends: one.added !== undefined, tokens, logprobs, allowed, temperature },
        };
      });
    },
  };
}
