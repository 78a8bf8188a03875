/**
 * GRPO (Shao et al., 2024): the other episodes on the same task are the baseline.
 *
 *     A = (R − mean) / (deviation + 1e-4)     over the scored episodes of a group; the deviation is with n − 1
 *
 * Every token of the episode gets A. A group with fewer than two scored episodes, or with rewards that are equal up
 * to rounding, gets zeros and is counted. Without `normalize` there is no division (Liu et al., 2025).
 */
import { allEqual, deviation, mean } from "../../common/numbers.js";
import { totalReward } from "../../episode/episode.js";
import { spread } from "../rows.js";
import type { Algorithm } from "./algorithm.js";

export const grpo: Algorithm = (episodes, { normalize }) => {
  const rewards = episodes.map((episode) => totalReward(episode) as number);
  const groups = new Map<number, number[]>(episodes.map(({ group }) => [group, []]));
  for (const [i, { group }] of episodes.entries()) groups.get(group)?.push(rewards[i]);
  const baselines = new Map<number, { centre: number; scale: number }>();
  for (const [group, all] of groups) {
    if (!allEqual(all)) baselines.set(group, { centre: mean(all), scale: normalize ? deviation(all) + 1e-4 : 1 });
  }
  const advantages = episodes.map((episode, i) => {
    const baseline = baselines.get(episode.group);
    return spread(episode, () => (baseline ? (rewards[i] - baseline.centre) / baseline.scale : 0));
  });
  return { advantages, metrics: { groups: groups.size, flatGroups: groups.size - baselines.size } };
};
