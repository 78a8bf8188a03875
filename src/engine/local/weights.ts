/** The contract's `Weights` over a decoder on a device. */
import { InputError, RollcraftError } from "../../common/errors.js";
import type { Queue } from "../../common/queue.js";
import { type AdamW, createAdamW } from "../../tensor/adamw.js";
import { adamSettings, checkColumns, checkRequests, checkRows } from "../check.js";
import type { Weights } from "../contract.js";
import { createCache } from "./cache.js";
import type { OpenModel } from "./open.js";
import { accumulateRows, scoreRows, type Workplace } from "./passes.js";
import { sampleAll } from "./sample.js";
import { loadCheckpoint, saveModel } from "./storage.js";

/** `queue` is the engine's: its calls run one at a time, so no step can fall into the middle of a sampling. */
export function createWeights(model: OpenModel, place: Workplace, queue: Queue, onDispose: () => void): Weights {
  const { decoder, tokenizer, trained } = model;
  const { config } = decoder;
  const parameters = new Map(trained.flatMap((store) => [...store.tensors]));
  const optimiser = parameters.size > 0 ? createAdamW(place.device, parameters) : undefined;
  const cache = createCache(place);
  let session: object | undefined;
  /** Why the gathered gradients must not be applied. */
  let spoiled: string | undefined;
  let disposed = false;

  function adam(): AdamW {
    if (!optimiser) throw new InputError("These weights are frozen. Open them with trainable: true.");
    return optimiser;
  }

  /** Whatever does not belong to the sampling session ends it, which also frees the cache's memory. */
  function call<T>(job: () => Promise<T>, within?: object): Promise<T> {
    return queue(async () => {
      if (disposed) throw new InputError("These weights were disposed of.");
      if (within !== session) cache.clear();
      session = within;
      let keep = false;
      try {
        const result = await job();
        keep = within !== undefined;
        return result;
      } finally {
        if (!keep) cache.clear();
      }
    });
  }

  return {
    tokenizer,
    context: config.context,
    source: model.source,
    adapted: decoder.lora !== undefined,
    sample: (requests, options = {}) =>
      call(() => {
        checkRequests(requests, options, config);
        return sampleAll(cache, { context: config.context, endTokens: tokenizer.endTokens }, requests, options);
      }, options.session),
    score: (rows, want = "logprobs") =>
      call(() => {
        checkRows(rows, config);
        return scoreRows(place, rows, want);
      }),
    accumulate: (rows, loss) =>
      call(async () => {
        checkRows(rows, config);
        checkColumns(rows, loss);
        const [target, before] = [adam(), spoiled];
        spoiled = "A batch failed half way";
        const stats = await accumulateRows(place, target, rows, loss);
        spoiled = Number.isFinite(stats.loss) ? before : "The loss is not finite";
        return stats;
      }),
    step: (options) =>
      call(async () => {
        const settings = adamSettings(options);
        const gradNorm = spoiled ? Number.NaN : await adam().step(settings);
        if (Number.isFinite(gradNorm)) return { gradNorm };
        const reason = spoiled ?? "The gradient is not finite";
        spoiled = undefined;
        adam().gradients.clear();
        throw new RollcraftError(
          `${reason}, so the weights were left as they were. Check the size of the rewards, or lower optimizer.lr.`,
        );
      }),
    save: (folder, format = "checkpoint") => call(() => saveModel(folder, format, place.device, model, optimiser)),
    load: (folder) =>
      call(async () => {
        loadCheckpoint(folder, model, adam());
        spoiled = undefined;
      }),
    dispose: () =>
      queue(() => {
        if (disposed) return;
        disposed = true;
        cache.clear();
        optimiser?.dispose();
        model.release();
        onDispose();
      }),
  };
}
