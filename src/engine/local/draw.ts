/** Draws one token from logits: constraint, temperature, top-k, then top-p. */
import { RollcraftError } from "../../common/errors.js";
import { range } from "../../common/numbers.js";
import type { SampleOptions } from "../contract.js";

export interface Distribution {
  /** In rising order. Null means every token. */
  allowed: number[] | null;
  /** `chance` is uniform in [0, 1). */
  draw(chance: number): { token: number; logprob: number };
}

/** The places of the weights that top-k and top-p keep. As in `transformers`, top-k keeps ties. */
function survivors(weights: Float64Array, topK: number, topP: number): number[] {
  const sorted = weights.slice().sort().reverse();
  let count = topK > 0 ? Math.min(topK, sorted.length) : sorted.length;
  if (topP < 1) {
    let left = topP * sorted.subarray(0, count).reduce((total, weight) => total + weight, 0);
    let needed = 0;
    while (needed < count && left > 0) left -= sorted[needed++];
    count = needed;
  }
  const places: number[] = [];
  for (let i = 0; i < weights.length; i++) if (weights[i] >= sorted[count - 1] && weights[i] > 0) places.push(i);
  return places;
}

/** At temperature 0 the likeliest token is drawn, and its log-probability is that at temperature 1. */
export function distribution(
  logits: Float32Array,
  constraint: number[] | undefined,
  options: SampleOptions,
): Distribution {
  const { temperature = 1, topK = 0, topP = 1 } = options;
  const greedy = temperature === 0;
  let allowed = constraint ?? null;
  const scores = constraint ? Float32Array.from(constraint, (token) => logits[token]) : logits;
  let best = 0;
  for (let i = 1; i < scores.length; i++) if (scores[i] > scores[best]) best = i;
  const [top, factor] = [scores[best], greedy ? 1 : 1 / temperature];
  let weights = new Float64Array(scores.length);
  let mass = 0;
  for (let i = 0; i < scores.length; i++) {
    weights[i] = Math.exp((scores[i] - top) * factor);
    mass += weights[i];
  }
  if (!(mass >= 1)) {
    throw new RollcraftError(
      "The model's output is not finite: its weights are damaged, or training diverged. Try a lower optimizer.lr.",
    );
  }

  if (!greedy && ((topK > 0 && topK < weights.length) || topP < 1)) {
    const [places, all, ids] = [survivors(weights, topK, topP), weights, allowed ?? range(weights.length)];
    allowed = places.map((place) => ids[place]);
    weights = Float64Array.from(places, (place) => all[place]);
    mass = weights.reduce((total, weight) => total + weight, 0);
  }
  return {
    allowed,
    draw(chance) {
      let place = best;
      if (!greedy) {
        for (let i = 0, left = chance * mass; i < weights.length && left >= 0; i++) {
          if (weights[i] > 0) place = i;
          left -= weights[i];
        }
      }
      return { token: allowed ? allowed[place] : place, logprob: Math.log(weights[place] / mass) };
    },
  };
}
