/** Batched sampling. Equal sequences are computed once, and finished ones leave the batch. */
import { createRandom, type Random } from "../../common/random.js";
import type { Sample, SampleOptions, SampleRequest } from "../contract.js";
import type { Cache, Sequence } from "./cache.js";
import { type Distribution, distribution } from "./draw.js";

interface Draft extends Sequence {
  random: Random;
  /** How many tokens it may have. */
  limit: number;
  /** The choices that still fit the reply. */
  choices: SampleRequest["choices"];
  sample: Sample;
  done: boolean;
}

function extend(draft: Draft, from: Distribution, endTokens: readonly number[]): void {
  const { sample } = draft;
  const { token, logprob } = from.draw(draft.random());
  const at = sample.tokens.length;
  if (from.allowed) sample.allowed ??= sample.tokens.map(() => null);
  sample.allowed?.push(from.allowed);
  sample.tokens.push(token);
  sample.logprobs.push(logprob);
  draft.tokens.push(token);
  draft.choices = draft.choices?.filter((choice) => choice[at] === token);
  if (endTokens.includes(token) || draft.choices?.some((choice) => choice.length === at + 1)) sample.stop = "end";
  draft.done = sample.stop === "end" || sample.tokens.length === draft.limit;
}

/** Splits into waves that the cache can hold even if every reply runs to its limit. */
function waves(drafts: readonly Draft[], budget: number): { drafts: Draft[]; tokens: number }[] {
  const result: { drafts: Draft[]; tokens: number }[] = [];
  for (const draft of drafts) {
    const wave = result.at(-1);
    const before = wave?.drafts.at(-1)?.tokens ?? [];
    let shared = 0;
    while (shared < draft.tokens.length && draft.tokens[shared] === before[shared]) shared++;
    const tokens = draft.tokens.length + draft.limit;
    if (wave && wave.tokens + tokens - shared <= budget) {
      wave.drafts.push(draft);
      wave.tokens += tokens - shared;
    } else result.push({ drafts: [draft], tokens });
  }
  return result;
}

export async function sampleAll(
  cache: Cache,
  model: { context: number; endTokens: readonly number[] },
  requests: readonly SampleRequest[],
  options: SampleOptions,
): Promise<Sample[]> {
  const drafts = requests.map(
    ({ prompt, seed, maxTokens, choices }): Draft => ({
      tokens: prompt.slice(),
      path: [],
      random: createRandom(seed),
      limit: Math.min(maxTokens, model.context - prompt.length),
      choices,
      sample: { tokens: [], logprobs: [], stop: "length" },
      done: false,
    }),
  );
  for (const wave of waves(drafts, cache.budget())) {
    cache.reserve(wave.tokens);
    for (let live = wave.drafts; live.length > 0; live = live.filter(({ done }) => !done)) {
      options.signal?.throwIfAborted();
      await cache.advance(live, (equal, logits) => {
        let free: Distribution | undefined;
        for (const draft of equal) {
          const next =
            draft.choices &&
            [...new Set(draft.choices.map((choice) => choice[draft.sample.tokens.length]))].sort((a, b) => a - b);
          if (!next) free ??= distribution(logits, undefined, options);
          extend(draft, next ? distribution(logits, next, options) : (free as Distribution), model.endTokens);
        }
      });
    }
  }
  return drafts.map(({ sample }) => sample);
}
