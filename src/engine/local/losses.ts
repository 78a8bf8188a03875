/** The losses of the contract, as graphs over one chunk of targets. */
import { add, clamp, exp, maximum, mul, scale, sub } from "../../tensor/ops/elementwise.js";
import { constant, type Tensor } from "../../tensor/tensor.js";
import type { Column } from "../check.js";
import type { Loss, LossStats, TrainingRow, ValueLoss } from "../contract.js";
import type { HeadChunk } from "./head.js";

/** A statistic is the mean over all targets of `map` applied to a tensor's values. */
export interface Probe {
  name: keyof LossStats;
  tensor: Tensor;
  map?: (value: number) => number;
}

type Columns = (name: Column) => Tensor;

/** e^20 leaves room for the products that follow. Beyond it, e^x would overflow and turn a zero gradient into NaN. */
function safeExp(x: Tensor): Tensor {
  return exp(clamp(x, -1e30, 20));
}

function valueLoss(values: Tensor, column: Columns, { weight, clip }: ValueLoss, probes: Probe[]): Tensor {
  const returns = column("returns");
  const squaredError = (guess: Tensor) => {
    const error = sub(guess, returns);
    return mul(error, error);
  };
  let loss = squaredError(values);
  if (clip !== undefined) {
    const old = column("values");
    loss = maximum(loss, squaredError(add(old, clamp(sub(values, old), -clip, clip))));
  }
  probes.push({ name: "valueLoss", tensor: loss });
  return scale(loss, weight);
}

function tokenLosses(chunk: HeadChunk<TrainingRow>, column: Columns, loss: Loss, probes: Probe[]): Tensor {
  if (loss.kind === "value") return valueLoss(chunk.values(), column, loss, probes);
  const { logprobs, entropy } = chunk.policy();
  probes.push({ name: "entropy", tensor: entropy });
  if (loss.kind === "cross-entropy") return scale(logprobs, -1);

  const logRatio = sub(logprobs, column("logprobs"));
  const [ratio, cost] = [safeExp(logRatio), scale(column("advantages"), -1)];
  const [plain, clipped] = [mul(ratio, cost), mul(clamp(ratio, loss.low, loss.high), cost)];
  let total = maximum(plain, clipped);
  probes.push({ name: "gap", tensor: logRatio, map: Math.abs });
  probes.push({ name: "clipped", tensor: sub(clipped, plain), map: (excess) => Number(excess > 0) });
  if (loss.entropy) total = add(total, scale(entropy, -loss.entropy));
  if (loss.kl) {
    const d = sub(column("reference"), logprobs);
    const kl = scale(sub(safeExp(d), d), 1, -1);
    probes.push({ name: "kl", tensor: kl });
    total = add(total, scale(kl, loss.kl));
  }
  return loss.value ? add(total, valueLoss(chunk.values(), column, loss.value, probes)) : total;
}

/** Each target's loss and weight. */
export function buildLoss(
  chunk: HeadChunk<TrainingRow>,
  loss: Loss,
): { losses: Tensor; weights: Tensor; probes: Probe[] } {
  const column: Columns = (name) =>
    constant(
      chunk.states.target,
      chunk.targets.map(({ placed, nth }) => (placed.row[name] as number[])[nth]),
    );
  const probes: Probe[] = [];
  const [losses, weights] = [tokenLosses(chunk, column, loss, probes), column("weights")];
  return { losses, weights, probes: [{ name: "loss", tensor: mul(losses, weights) }, ...probes] };
}
