/** The output heads, applied to a few predictions at a time so that the logits never fill the memory. */
import { InputError } from "../../common/errors.js";
import { chunked } from "../../common/numbers.js";
import type { ModelConfig } from "../../model/config.js";
import { type Decoder, logitsOf, valuesOf } from "../../model/decoder.js";
import { watch } from "../../tensor/autograd.js";
import { add, clamp, mul, scale, sub } from "../../tensor/ops/elementwise.js";
import { part, reshape, scatter, take } from "../../tensor/ops/shape.js";
import { MASKED, softmaxStats } from "../../tensor/ops/softmax.js";
import { constant, type Tensor } from "../../tensor/tensor.js";
import type { Row } from "../contract.js";
import type { Prediction } from "./pack.js";

/** How many rows of logits make 64 MB. */
export function logitRows({ vocabulary }: ModelConfig): number {
  return Math.max(1, Math.floor(2 ** 24 / vocabulary));
}

export interface HeadChunk<R extends Row> {
  /** Its rows of the final states, as a leaf of their own. */
  states: Tensor;
  targets: Prediction<R>["targets"];
  /** Each result has one value per target. */
  policy(): { logprobs: Tensor; entropy: Tensor };
  values(): Tensor;
}

function restricted(logits: Tensor, predictions: readonly Prediction<Row>[]): Tensor {
  const [rows, vocabulary] = logits.shape;
  const places = predictions.flatMap(({ allowed }, i) => allowed?.map((token) => i * vocabulary + token) ?? []);
  if (places.length === 0) return logits;
  const ones = constant(logits.target, new Float32Array(places.length).fill(1), [places.length, 1]);
  const listed = reshape(scatter(ones, places, rows * vocabulary), logits.shape);
  const open = constant(
    logits.target,
    predictions.map(({ allowed }) => (allowed ? 0 : 1)),
    [rows, 1],
  );
  return add(logits, scale(clamp(add(listed, open), 0, 1), -MASKED, MASKED));
}

function headChunk<R extends Row>(decoder: Decoder, states: Tensor, predictions: Prediction<R>[]): HeadChunk<R> {
  const targets: Prediction<R>["targets"] = [];
  const [rows, places]: number[][] = [[], []];
  predictions.forEach((prediction, i) => {
    for (const target of prediction.targets) {
      const { row } = target.placed;
      targets.push(target);
      rows.push(i);
      places.push(i * decoder.config.vocabulary + row.tokens[row.targets[target.nth]]);
    }
  });
  return {
    states,
    targets,
    policy() {
      const factors = predictions.map(({ temperature }) => 1 / temperature);
      const tempered = factors.every((factor) => factor === 1)
        ? states
        : mul(states, constant(states.target, factors, [factors.length, 1]));
      const logits = restricted(logitsOf(decoder, tempered), predictions);
      const stats = softmaxStats(logits);
      return {
        logprobs: sub(take(logits, places), take(stats, rows)),
        entropy: take(
          stats,
          rows.map((i) => predictions.length + i),
        ),
      };
    },
    values() {
      if (!decoder.valueHead) throw new InputError("These weights have no value head. Open them with valueHead: true.");
      return take(valuesOf(decoder.valueHead, states), rows);
    },
  };
}

/** Nodes run in the order of their making, so use up each chunk before asking the next for anything. */
export function headChunks<R extends Row>(
  decoder: Decoder,
  states: Tensor,
  predictions: Prediction<R>[],
): HeadChunk<R>[] {
  const { width } = decoder.config;
  const size = logitRows(decoder.config);
  return chunked(predictions, size).map((some, i) =>
    headChunk(decoder, watch(part(states, i * size * width, [some.length, width])), some),
  );
}
