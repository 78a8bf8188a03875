/** The embedded engine. */
import { MemoryError } from "../../common/errors.js";
import { createQueue } from "../../common/queue.js";
import type { DownloadProgress } from "../../model/download.js";
import { type DeviceOptions, openDevice } from "../../tensor/device.js";
import type { Engine, Weights } from "../contract.js";
import { createOpener } from "./open.js";
import { createWeights } from "./weights.js";

export interface LocalEngineOptions extends DeviceOptions {
  /** Overrides the size of a micro-batch, which otherwise follows from the memory. */
  microBatchTokens?: number;
  onDownload?(progress: DownloadProgress): void;
}

export async function createLocalEngine(options: LocalEngineOptions = {}): Promise<Engine> {
  const device = await openDevice(options);
  const openModel = createOpener(device, options.onDownload);
  const queue = createQueue();
  const opened = new Set<Weights>();
  const kernels = device.kernels ? "tuned kernels" : `stock ops (no tuned kernels: ${device.kernelProblem})`;
  return {
    capabilities: { allowedTokens: true, valueHead: true },
    description: `${device.description}, ${device.threads} thread${device.threads === 1 ? "" : "s"}, ${kernels}`,
    open: (source, openOptions = {}) =>
      queue(async () => {
        const model = await openModel(source, openOptions);
        try {
          const place = { device, decoder: model.decoder, microBatchTokens: options.microBatchTokens };
          const weights: Weights = createWeights(model, place, queue, () => opened.delete(weights));
          opened.add(weights);
          return weights;
        } catch (error) {
          model.release();
          if (!(error instanceof MemoryError)) throw error;
          throw new MemoryError(
            `${error.message} Train a LoRA adapter of lower rank (lora.rank), or raise the setting memory.`,
          );
        }
      }),
    async dispose() {
      await queue(() => undefined);
      for (const weights of opened) await weights.dispose();
      await device.dispose();
    },
  };
}
