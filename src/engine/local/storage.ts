/**
 * A checkpoint is a Hugging Face model or a PEFT adapter as it stands, with the value head and the optimiser in files
 * beside it.
 */
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { InputError, RollcraftError } from "../../common/errors.js";
import { jsonText, readJson, writing } from "../../common/files.js";
import { readWeights, writeModel, writeTokenizer } from "../../model/folder.js";
import { adapterTensors, writeAdapter } from "../../model/lora.js";
import { contentsOf, listTensors, readInto, writeTensors } from "../../model/safetensors.js";
import type { AdamW } from "../../tensor/adamw.js";
import type { Device } from "../../tensor/device.js";
import { sumAll } from "../../tensor/ops/shape.js";
import type { Store } from "../../tensor/store.js";
import type { OpenModel } from "./open.js";

export const VALUE_HEAD = "value_head.safetensors";
const [MOMENTS, OPTIMISER] = ["optimizer.safetensors", "optimizer.json"];
const optimiserSchema = z.object({
  format: z.literal(1, "a newer Rollcraft wrote this; upgrade to read it"),
  steps: z.int().nonnegative(),
});

export function readStore(store: Store, file: string): void {
  readInto(store, listTensors(file), file);
}

async function checkFinite(device: Device, stores: readonly Store[]): Promise<void> {
  const sums = await device.run(stores.flatMap((store) => [...store.tensors.values()].map(sumAll)));
  if (sums.some(([total]) => !Number.isFinite(total))) {
    throw new RollcraftError("The weights are no longer finite, and were not saved. Lower optimizer.lr.");
  }
}

export async function saveModel(
  folder: string,
  format: "checkpoint" | "hf" | "peft",
  device: Device,
  model: OpenModel,
  adam?: AdamW,
): Promise<void> {
  const { decoder, adapter } = model;
  if (format === "peft" && !adapter) {
    throw new InputError("This model has no LoRA adapter: all its weights were trained. Export it in the format hf.");
  }
  await checkFinite(device, model.trained);
  writing(folder, () => mkdirSync(folder, { recursive: true }));
  if (adapter && decoder.lora && format !== "hf") {
    await writeAdapter(folder, decoder.lora.store, adapter.shape, adapter.base, decoder.config.layers);
  } else await writeModel(folder, device, decoder);
  // An adapter's checkpoint finds the tokenizer with its base.
  if (!adapter || format !== "checkpoint" || model.ownTokenizer) writeTokenizer(folder, model.tokenizer);
  if (format !== "checkpoint") return;
  if (decoder.valueHead) await writeTensors(join(folder, VALUE_HEAD), contentsOf(decoder.valueHead));
  if (!adam) return;
  await writeTensors(join(folder, MOMENTS), contentsOf(adam.moments));
  writing(folder, () => writeFileSync(join(folder, OPTIMISER), jsonText({ format: 1, steps: adam.steps })));
}

export function loadCheckpoint(folder: string, { decoder }: OpenModel, adam: AdamW): void {
  const { steps } = readJson(join(folder, OPTIMISER), optimiserSchema);
  if (decoder.lora) readInto(decoder.lora.store, adapterTensors(folder), folder);
  else readWeights(decoder.base, folder);
  if (decoder.valueHead) readStore(decoder.valueHead, join(folder, VALUE_HEAD));
  readStore(adam.moments, join(folder, MOMENTS));
  adam.gradients.clear();
  adam.steps = steps;
}
