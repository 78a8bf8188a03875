import { sum } from "../common/numbers.js";
import { type Episode, isScored, totalReward } from "./episode.js";

/** Null where there was nothing to measure. */
export type Metrics = Record<string, number | null>;

function addTo(totals: Map<string, number>, name: string, value: number): void {
  totals.set(name, (totals.get(name) ?? 0) + value);
}

/** Counts, and means over the scored episodes: of the reward, each of its parts, and the gym's own metrics. */
export function summarise(episodes: readonly Episode[]): Metrics {
  const scored = episodes.filter(isScored);
  const [parts, own, counts] = [new Map<string, number>(), new Map<string, number>(), new Map<string, number>()];
  for (const episode of scored) {
    for (const { rewards } of [...episode.turns, episode]) {
      for (const name in rewards) addTo(parts, name, rewards[name]);
    }
    for (const name in episode.metrics) {
      addTo(own, name, episode.metrics[name]);
      addTo(counts, name, 1);
    }
  }
  const turns = episodes.flatMap((episode) => episode.turns);
  // A failure at a limit does not show that the gym has a notion of success.
  const judged = scored.some(({ outcome, stop }) => outcome !== "scored" && stop === "done");
  return {
    ...Object.fromEntries([...own].map(([name, total]) => [name, total / (counts.get(name) as number)])),
    reward: scored.length === 0 ? null : sum(scored.map((episode) => totalReward(episode) as number)) / scored.length,
    ...(judged && { success: scored.filter(({ outcome }) => outcome === "success").length / scored.length }),
    episodes: episodes.length,
    unscored: episodes.length - scored.length,
    turns: turns.length,
    tokens: sum(turns.map(({ sampled }) => sampled?.tokens.length ?? 0)),
    ...Object.fromEntries([...parts].map(([name, total]) => [`reward/${name}`, total / scored.length])),
  };
}
