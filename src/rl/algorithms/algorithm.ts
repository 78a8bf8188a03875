import { allEqual, deviation, mean } from "../../common/numbers.js";
import type { Episode } from "../../episode/episode.js";
import type { Metrics } from "../../episode/summary.js";
import type { PerToken } from "../rows.js";
import type { StepSettings } from "../settings.js";

/** What the critic made of an episode: the context before each sampled token, and the prompt after a cutoff. */
export interface Values {
  tokens: PerToken;
  next: number;
}

export interface Credit {
  /** One list for each episode. */
  advantages: PerToken[];
  /** What the critic should have said. */
  returns?: PerToken[];
  metrics: Metrics;
}

/** `episodes` are the scored ones that have a turn. `values` is empty unless the algorithm has a critic. */
export type Algorithm = (
  episodes: readonly Episode[],
  settings: StepSettings["advantage"],
  values: readonly Values[],
) => Credit;

/** Subtracts the mean of all the numbers, and with `scale` divides by their deviation. Equal numbers give zeros. */
export function standardise(lists: readonly number[][], scale = true): number[][] {
  const all = lists.flat();
  if (allEqual(all)) return lists.map((list) => list.map(() => 0));
  const [centre, spread] = [mean(all), scale ? deviation(all) + 1e-8 : 1];
  return lists.map((list) => list.map((value) => (value - centre) / spread));
}
