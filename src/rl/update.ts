/** Changes the weights by one lesson: epochs of minibatches. */
import { RollcraftError } from "../common/errors.js";
import { mean, range } from "../common/numbers.js";
import { createRandom, deriveSeed, shuffled } from "../common/random.js";
import type { TrainingRow } from "../engine/contract.js";
import type { Metrics } from "../episode/summary.js";
import type { Lesson } from "./lessons.js";
import type { Models } from "./models.js";
import type { StepSettings } from "./settings.js";

/** Before the first update, the trainer must find the very probabilities that the sampler drew from. */
function checkGap(gap: number | undefined, limit: number): void {
  if (gap === undefined || !(gap > limit)) return;
  throw new RollcraftError(
    `The sampler and the trainer disagree: their log-probabilities differ by ${gap.toPrecision(2)} on average, and guard.maxGap is ${limit}. ` +
      "The gradient would be wrong. If sampling.temperature is very low, raise it; otherwise this is a fault of the engine.",
  );
}

/** Each statistic is its mean over the updates, except for `gap`, which is from before the first. */
export async function update(
  { rows, loss, criticLoss }: Lesson,
  { actor, critic }: Models,
  settings: StepSettings,
  seed: number,
): Promise<Metrics> {
  const parts = Math.min(settings.batch.minibatches, rows.length);
  // A minibatch stands for the whole batch.
  const scaled: TrainingRow[] =
    parts === 1 ? rows : rows.map((row) => ({ ...row, weights: row.weights.map((weight) => weight * parts) }));
  const seen = new Map<string, number[]>();
  for (const epoch of range(settings.batch.epochs)) {
    const order = shuffled(scaled, createRandom(deriveSeed(seed, epoch)));
    for (const part of range(parts)) {
      const minibatch = order.filter((_, i) => i % parts === part);
      const { gap, ...stats } = await actor.accumulate(minibatch, loss);
      const first = epoch === 0 && part === 0;
      if (first) checkGap(gap, settings.guard.maxGap);
      const found = { ...stats, ...(await actor.step(settings.optimizer)), ...(first && gap !== undefined && { gap }) };
      if (critic && criticLoss) {
        found.valueLoss = (await critic.accumulate(minibatch, criticLoss)).valueLoss;
        await critic.step(settings.optimizer);
      }
      for (const [name, value] of Object.entries(found)) seen.set(name, [...(seen.get(name) ?? []), value]);
    }
  }
  const unmeasured = loss.kind === "policy" ? { loss: null, gap: null } : { loss: null };
  return {
    ...unmeasured,
    ...Object.fromEntries([...seen].map(([name, values]) => [name, mean(values)])),
    lr: settings.optimizer.lr,
  } as Metrics;
}
