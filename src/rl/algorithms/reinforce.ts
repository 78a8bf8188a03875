/**
 * REINFORCE (Williams, 1992) with a batch baseline.
 *
 *     G[t] = r[t] + gamma · G[t + 1]       over the turns of an episode
 *     A[t] = (G[t] − mean) / deviation     over all turns of the batch
 *
 * Every token of turn t gets A[t]. The loss is the clipped one of PPO, whose gradient is REINFORCE's until the
 * weights have moved, so more than one update per batch is safe too.
 */
import { spread, turnRewards } from "../rows.js";
import { type Algorithm, standardise } from "./algorithm.js";

export const reinforce: Algorithm = (episodes, { gamma, normalize }) => {
  const returns = episodes.map((episode) => {
    const rewards = turnRewards(episode);
    for (let t = rewards.length - 2; t >= 0; t--) rewards[t] += gamma * rewards[t + 1];
    return rewards;
  });
  const standard = standardise(returns, normalize);
  return { advantages: episodes.map((episode, i) => spread(episode, (turn) => standard[i][turn])), metrics: {} };
};
