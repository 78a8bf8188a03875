/** LoRA adapters (Hu et al., 2021): W + scale × B × A, stored as `peft` stores them. */
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../common/errors.js";
import { jsonText, readJson, writing } from "../common/files.js";
import { createRandom, deriveSeed } from "../common/random.js";
import type { Store } from "../tensor/store.js";
import { type Shape, sizeOf } from "../tensor/tensor.js";
import type { ModelConfig } from "./config.js";
import { contentsOf, listTensors, type StoredTensor, writeTensors } from "./safetensors.js";
import { projectionsOf } from "./shapes.js";

export const [ADAPTER_CONFIG, ADAPTER_WEIGHTS] = ["adapter_config.json", "adapter_model.safetensors"];
const PEFT_PREFIX = "base_model.model.";

export interface Adapter {
  rank: number;
  alpha: number;
  /** The full names of the projections that it changes. */
  modules: string[];
}

export function newAdapter(config: ModelConfig, rank: number, alpha: number, kinds?: readonly string[]): Adapter {
  const projections = projectionsOf(config);
  const known = [...new Set(projections.map(({ kind }) => kind))];
  const unknown = kinds?.find((kind) => !known.includes(kind));
  if (unknown !== undefined || kinds?.length === 0) {
    throw new InputError(`LoRA cannot target ${unknown ?? "nothing"}. Choose from ${known.join(", ")}.`);
  }
  return {
    rank,
    alpha,
    modules: projections.filter(({ kind }) => kinds?.includes(kind) ?? true).map(({ name }) => name),
  };
}

export function adapterShapes(config: ModelConfig, { rank, modules }: Adapter): Map<string, Shape> {
  const shapes = new Map<string, Shape>();
  for (const { name, inputs, outputs } of projectionsOf(config)) {
    if (modules.includes(name)) {
      shapes.set(`${name}.lora_A.weight`, [rank, inputs]).set(`${name}.lora_B.weight`, [outputs, rank]);
    }
  }
  return shapes;
}

/** B is zero, so a new adapter changes nothing. A is uniform within ±1 / √inputs, as in `peft`. */
export function initialiseAdapter(store: Store, seed: number): void {
  store.clear();
  for (const [name, { shape }] of store.tensors) {
    if (!name.endsWith("lora_A.weight")) continue;
    const random = createRandom(deriveSeed(seed, "lora", name));
    store.write(
      name,
      new Float32Array(sizeOf(shape)).map(() => (2 * random() - 1) / Math.sqrt(shape[1])),
    );
  }
}

export function adapterTensors(folder: string): Map<string, StoredTensor> {
  return new Map(
    [...listTensors(join(folder, ADAPTER_WEIGHTS))].map(([name, tensor]) => [name.replace(PEFT_PREFIX, ""), tensor]),
  );
}

const peftSchema = z.looseObject({
  peft_type: z.literal("LORA", "only LORA adapters are supported"),
  base_model_name_or_path: z.string("it must name the base model").min(1, "it must name the base model"),
  revision: z.string().nullish(),
  r: z.int().positive(),
  lora_alpha: z.number(),
  use_rslora: z.boolean().nullish(),
});
/** Each changes what the adapter computes, or the base under it. */
const VARIANTS = [
  "use_dora",
  "rank_pattern",
  "alpha_pattern",
  "layer_replication",
  "alora_invocation_tokens",
  "use_qalora",
  "target_parameters",
];

export function readAdapterConfig(folder: string): { base: string; revision?: string; rank: number; alpha: number } {
  const config = readJson(join(folder, ADAPTER_CONFIG), peftSchema);
  const isSet = (value: unknown) => value === true || Object.keys(value ?? {}).length > 0;
  const rewritesBase = /^(pissa|olora|corda|loftq)/i.test(String(config.init_lora_weights));
  const variant = rewritesBase ? "init_lora_weights" : VARIANTS.find((key) => isSet(config[key]));
  if (variant) {
    throw new InputError(
      `The adapter in ${folder} sets ${variant}, which is not supported. Merge it into its base with peft first.`,
    );
  }
  return {
    base: config.base_model_name_or_path,
    revision: config.revision ?? undefined,
    rank: config.r,
    alpha: config.lora_alpha * (config.use_rslora ? Math.sqrt(config.r) : 1),
  };
}

/** Refuses any tensor that would go unused: an adapter must never load and do less than it was trained to. */
export function readAdapter(folder: string, config: ModelConfig): Adapter {
  const { rank, alpha } = readAdapterConfig(folder);
  const names = [...adapterTensors(folder).keys()];
  const modules = projectionsOf(config)
    .map(({ name }) => name)
    .filter((name) => names.includes(`${name}.lora_A.weight`));
  const shapes = adapterShapes(config, { rank, alpha, modules });
  const stray = names.find((name) => !shapes.has(name));
  if (stray !== undefined || modules.length === 0) {
    throw new InputError(
      `The adapter in ${folder} holds ${stray ?? "no tensors"}. Only LoRA on the attention and MLP projections is supported.`,
    );
  }
  return { rank, alpha, modules };
}

export async function writeAdapter(
  folder: string,
  store: Store,
  adapter: Adapter,
  base: { name: string; revision?: string },
  layers: number,
): Promise<void> {
  const kinds = [...new Set(adapter.modules.map((name) => name.slice(name.lastIndexOf(".") + 1)))];
  const config = {
    peft_type: "LORA",
    task_type: "CAUSAL_LM",
    base_model_name_or_path: base.name,
    revision: base.revision ?? null,
    r: adapter.rank,
    lora_alpha: adapter.alpha,
    lora_dropout: 0,
    bias: "none",
    target_modules: adapter.modules.length === kinds.length * layers ? kinds : adapter.modules,
    inference_mode: true,
  };
  writing(folder, () => writeFileSync(join(folder, ADAPTER_CONFIG), jsonText(config)));
  await writeTensors(join(folder, ADAPTER_WEIGHTS), contentsOf(store, PEFT_PREFIX));
}
