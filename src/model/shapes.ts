/** The weights of a decoder: their names and shapes. */
import type { Shape } from "../tensor/tensor.js";
import type { ModelConfig } from "./config.js";

export interface Projection {
  /** Such as `q_proj`. */
  kind: string;
  /** Such as `model.layers.0.self_attn.q_proj`. */
  name: string;
  outputs: number;
  inputs: number;
}

export function projectionsOf({ layers, width, heads, kvHeads, headSize, mlp }: ModelConfig): Projection[] {
  const sizes: [string, string, number, number][] = [
    ["self_attn", "q_proj", heads * headSize, width],
    ["self_attn", "k_proj", kvHeads * headSize, width],
    ["self_attn", "v_proj", kvHeads * headSize, width],
    ["self_attn", "o_proj", width, heads * headSize],
    ["mlp", "gate_proj", mlp, width],
    ["mlp", "up_proj", mlp, width],
    ["mlp", "down_proj", width, mlp],
  ];
  return Array.from({ length: layers }, (_, layer) =>
    sizes.map(([block, kind, outputs, inputs]) => ({
      kind,
      name: `model.layers.${layer}.${block}.${kind}`,
      outputs,
      inputs,
    })),
  ).flat();
}

/** Every weight of the model, under its Hugging Face name. */
export function weightShapes(config: ModelConfig): Map<string, Shape> {
  const { vocabulary, width, headSize } = config;
  const shapes = new Map<string, Shape>([["model.embed_tokens.weight", [vocabulary, width]]]);
  for (const { kind, name, outputs, inputs } of projectionsOf(config)) {
    shapes.set(`${name}.weight`, [outputs, inputs]);
    if (config.biased.includes(kind)) shapes.set(`${name}.bias`, [outputs]);
  }
  for (let layer = 0; layer < config.layers; layer++) {
    for (const norm of ["input_layernorm", "post_attention_layernorm"]) {
      shapes.set(`model.layers.${layer}.${norm}.weight`, [width]);
    }
    for (const norm of config.headNorm ? ["q_norm", "k_norm"] : []) {
      shapes.set(`model.layers.${layer}.self_attn.${norm}.weight`, [headSize]);
    }
  }
  shapes.set("model.norm.weight", [width]);
  if (!config.tied) shapes.set("lm_head.weight", [vocabulary, width]);
  return shapes;
}
