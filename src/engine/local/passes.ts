/** Scoring and gradient passes over rows, in micro-batches that fit the memory. */
import { MemoryError } from "../../common/errors.js";
import { sum } from "../../common/numbers.js";
import { activationBytes, type Gradients, trace } from "../../model/backprop.js";
import { type Decoder, forward, planPass } from "../../model/decoder.js";
import type { AdamW } from "../../tensor/adamw.js";
import { backward } from "../../tensor/autograd.js";
import type { Device } from "../../tensor/device.js";
import { concat } from "../../tensor/ops/shape.js";
import type { Tensor } from "../../tensor/tensor.js";
import type { Loss, LossStats, Row, TrainingRow } from "../contract.js";
import { headChunks } from "./head.js";
import { buildLoss, type Probe } from "./losses.js";
import { arrange, microBatches, type Placed, pack } from "./pack.js";

export interface Workplace {
  device: Device;
  decoder: Decoder;
  /** Overrides the size of a micro-batch, which otherwise follows from the memory. */
  microBatchTokens?: number;
}

/** Holding more activations than this buys no speed. */
const MAX_ACTIVATION_BYTES = 1.2e9;
const MAX_BATCH_TOKENS = 2048;

/** For how many pairs of a token and a layer there is room to hold the activations. */
function activationRoom({ device, decoder: { config } }: Workplace, longestRow = 0): number {
  // The stock ops also hold each token's attention weights, which the tuned kernel never does.
  const scores = device.kernels ? 0 : 4 * config.heads * longestRow;
  return Math.min(MAX_ACTIVATION_BYTES, device.memoryLeft() / 2) / (activationBytes(config) + scores);
}

export function batchTokens(place: Workplace): number {
  const fitting = Math.floor(activationRoom(place) / place.decoder.config.layers);
  return place.microBatchTokens ?? Math.max(16, Math.min(MAX_BATCH_TOKENS, fitting));
}

/** Runs each micro-batch. One that does not fit is tried `frugal`, and then halved, down to a single row. */
async function inMicroBatches<R extends Row>(
  place: Workplace,
  rows: readonly R[],
  run: (some: Placed<R>[], frugal: boolean) => Promise<void>,
): Promise<void> {
  async function attempt(some: Placed<R>[], frugal: boolean): Promise<void> {
    try {
      await run(some, frugal);
    } catch (error) {
      if (!(error instanceof MemoryError)) throw error;
      if (!frugal) return attempt(some, true);
      if (some.length === 1) {
        throw new MemoryError(
          `A sequence of ${some[0].row.tokens.length} tokens does not fit. ${error.message} Shorten it, choose a smaller model, or raise the setting memory.`,
        );
      }
      await attempt(some.slice(0, some.length >> 1), true);
      await attempt(some.slice(some.length >> 1), true);
    }
  }
  for (const some of microBatches(arrange(rows), batchTokens(place))) await attempt(some, false);
}

export async function scoreRows(
  place: Workplace,
  rows: readonly Row[],
  want: "logprobs" | "values",
): Promise<number[][]> {
  const { device, decoder } = place;
  const scores = rows.map(({ targets }) => targets.map(() => 0));
  await inMicroBatches(place, rows, async (some) => {
    const { batch, predictions } = pack(some);
    const states = forward(
      planPass(
        decoder,
        batch,
        predictions.map(({ at }) => at),
      ),
    );
    const chunks = headChunks(decoder, states, predictions);
    const results = await device.run(
      chunks.map((chunk) => (want === "values" ? chunk.values() : chunk.policy().logprobs)),
    );
    chunks.forEach(({ targets }, c) => {
      for (let i = 0; i < targets.length; i++) scores[targets[i].placed.index][targets[i].nth] = results[c][i];
    });
  });
  return scores;
}

export async function accumulateRows(
  place: Workplace,
  adam: AdamW,
  rows: readonly TrainingRow[],
  loss: Loss,
): Promise<LossStats> {
  const { device, decoder } = place;
  const targets = sum(rows.map((row) => row.targets.length));
  const stats: LossStats = { loss: 0 };
  await inMicroBatches(place, rows, async (some, frugal) => {
    const { batch, predictions } = pack(some);
    const longest = some.reduce((most, { length }) => Math.max(most, length), 0);
    const held = frugal ? 0 : Math.floor(activationRoom(place, longest) / batch.tokens.length);
    const traced = trace(
      planPass(
        decoder,
        batch,
        predictions.map(({ at }) => at),
      ),
      decoder.config.layers - held,
    );
    const effects: Tensor[] = [];
    const probes: Probe[] = [];
    const collect = (found: Gradients) => effects.push(...adam.accumulate(found));
    const stateGradients = headChunks(decoder, traced.states, predictions).map((chunk) => {
      const built = buildLoss(chunk, loss);
      probes.push(...built.probes);
      const found = backward(built.losses, built.weights);
      collect(found);
      return found.get(chunk.states) as Tensor;
    });
    traced.backward(concat(stateGradients), collect);
    const results = await device.run(
      probes.map(({ tensor }) => tensor),
      effects,
    );
    probes.forEach(({ name, map }, i) => {
      stats[name] = (stats[name] ?? 0) + sum(map ? results[i].map(map) : results[i]) / (name === "loss" ? 1 : targets);
    });
  });
  return stats;
}
