/**
 * PPO (Schulman et al., 2017) with turn-boundary GAE. Observations are skipped: j counts sampled tokens only.
 *
 *     (g, l) = (gamma, lambda) if j ends a turn, else (1, 1)
 *     delta  = r[j] + g · v[j + 1] − v[j]
 *     A[j]   = delta + g · l · A[j + 1]
 *
 * A turn's reward sits on its last token. After a finished episode v is 0; after a cutoff it is the value of the next
 * prompt. With `gae: "token"`, every token of the conversation discounts, observations included, which shows how long
 * observations dilute the credit.
 */
import { deviation } from "../../common/numbers.js";
import type { Episode, Sampled } from "../../episode/episode.js";
import { type PerToken, turnRewards } from "../rows.js";
import { type Algorithm, standardise } from "./algorithm.js";

interface Discount {
  gamma: number;
  lambda: number;
  gae: "turn" | "token";
}

/** The value and advantage of the first sampled token after a stretch of turns, and the observation before it. */
export interface Successor {
  value: number;
  advantage: number;
  observation: number;
}

/** An episode cut into chunks gives the same result, if each chunk gets the start of the next as its successor. */
export function gae(
  episode: Episode,
  values: PerToken,
  { gamma, lambda, gae: kind }: Discount,
  successor: Successor,
): PerToken {
  const rewards = turnRewards(episode);
  const advantages = new Array<number>(values.length);
  let { value, advantage, observation } = successor;
  let j = values.length;
  for (let t = episode.turns.length - 1; t >= 0; t--) {
    const { tokens, prompt } = episode.turns[t].sampled as Sampled;
    for (let i = tokens.length - 1; i >= 0; i--) {
      const endsTurn = i === tokens.length - 1;
      const steps = kind === "turn" ? Number(endsTurn) : 1 + (endsTurn ? observation : 0);
      j--;
      const delta = (endsTurn ? rewards[t] : 0) + gamma ** steps * value - values[j];
      advantage = delta + (gamma * lambda) ** steps * advantage;
      advantages[j] = advantage;
      value = values[j];
    }
    observation = prompt.length;
  }
  return advantages;
}

export const ppo: Algorithm = (episodes, settings, values) => {
  const raw = episodes.map((episode, i) =>
    gae(episode, values[i].tokens, settings, { value: values[i].next, advantage: 0, observation: 0 }),
  );
  const returns = raw.map((advantages, i) => advantages.map((advantage, j) => advantage + values[i].tokens[j]));
  const variance = deviation(returns.flat()) ** 2;
  return {
    advantages: settings.normalize ? standardise(raw) : raw,
    returns,
    metrics: { explainedVariance: variance > 0 ? 1 - deviation(raw.flat()) ** 2 / variance : null },
  };
};
