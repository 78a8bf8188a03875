/** A model's folder in Hugging Face's layout. */
import { existsSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { z } from "zod";
import { InputError } from "../common/errors.js";
import { jsonText, readJson, writing } from "../common/files.js";
import type { Device } from "../tensor/device.js";
import { add, scale } from "../tensor/ops/elementwise.js";
import { matmul } from "../tensor/ops/matmul.js";
import type { Store } from "../tensor/store.js";
import type { Tokenizer } from "../text/tokenizer.js";
import type { Decoder } from "./decoder.js";
import { contentsOf, listTensors, readInto, writeTensors } from "./safetensors.js";

export const [WEIGHTS, WEIGHTS_INDEX] = ["model.safetensors", "model.safetensors.index.json"];

const indexSchema = z.object({
  weight_map: z.record(
    z.string(),
    z.string().refine((name) => name === basename(name) && !name.includes("\\"), "a shard must be in the same folder"),
  ),
});

export function shardsOf(indexFile: string): string[] {
  return [...new Set(Object.values(readJson(indexFile, indexSchema).weight_map))];
}

export function readWeights(store: Store, folder: string): void {
  const single = existsSync(join(folder, WEIGHTS));
  if (!single && !existsSync(join(folder, WEIGHTS_INDEX))) {
    throw new InputError(
      `${folder} has no ${WEIGHTS}. Only safetensors weights can be read; save_pretrained() from transformers writes them.`,
    );
  }
  const files = single ? [WEIGHTS] : shardsOf(join(folder, WEIGHTS_INDEX));
  const stored = new Map(files.flatMap((file) => [...listTensors(join(folder, file))]));
  // A tied pair is saved under either name, or both.
  const head = stored.get("lm_head.weight");
  if (head && !store.tensors.has("lm_head.weight") && !stored.has("model.embed_tokens.weight")) {
    stored.set("model.embed_tokens.weight", head);
  }
  const stray = [...stored.keys()].find(
    (name) => !store.tensors.has(name) && name !== "lm_head.weight" && !name.endsWith("inv_freq"),
  );
  if (stray !== undefined) {
    throw new InputError(`${folder} holds the tensor ${stray}, for which its config.json has no place.`);
  }
  readInto(store, stored, folder);
}

export function writeTokenizer(folder: string, tokenizer: Tokenizer): void {
  for (const [name, text] of Object.entries(tokenizer.files)) {
    writing(folder, () => writeFileSync(join(folder, name), text));
  }
}

/** Writes the whole model in float32, with any adapter merged in. */
export async function writeModel(folder: string, device: Device, { config, base, lora }: Decoder): Promise<void> {
  const json = { ...config.json, dtype: "float32", torch_dtype: "float32" };
  writing(folder, () => writeFileSync(join(folder, "config.json"), jsonText(json)));
  const tensors = contentsOf(base).map((tensor) => {
    const [a, b] = ["A", "B"].map((half) =>
      lora?.store.tensors.get(tensor.name.replace(/weight$/, `lora_${half}.weight`)),
    );
    if (!lora || !a || !b) return tensor;
    return {
      ...tensor,
      values: async () => (await device.run([add(scale(matmul(b, a), lora.scale), base.get(tensor.name))]))[0],
    };
  });
  await writeTensors(join(folder, WEIGHTS), tensors);
}
