/** A small Llama with random weights. */
import { createRandom, deriveSeed, randomNormal } from "../common/random.js";
import type { Store } from "../tensor/store.js";
import { sizeOf } from "../tensor/tensor.js";
import { type ModelConfig, parseConfig } from "./config.js";

export interface TinyShape {
  layers: number;
  width: number;
  heads: number;
  mlp: number;
  ropeBase: number;
  context: number;
}

export function tinyConfig(shape: TinyShape, vocabulary: number, endTokens: readonly number[]): ModelConfig {
  const json = {
    architectures: ["LlamaForCausalLM"],
    model_type: "llama",
    vocab_size: vocabulary,
    hidden_size: shape.width,
    intermediate_size: shape.mlp,
    num_hidden_layers: shape.layers,
    num_attention_heads: shape.heads,
    num_key_value_heads: shape.heads,
    max_position_embeddings: shape.context,
    rms_norm_eps: 1e-6,
    rope_theta: shape.ropeBase,
    hidden_act: "silu",
    tie_word_embeddings: false,
    bos_token_id: null,
    eos_token_id: endTokens[0],
  };
  return parseConfig(json, "The tiny model");
}

/** Each matrix keeps the size of its input, except that the head starts small: the first policy is nearly uniform. */
function deviationOf(name: string, inputs: number): number {
  if (name === "model.embed_tokens.weight") return 1;
  return (name === "lm_head.weight" ? 0.1 : 1) / Math.sqrt(inputs);
}

export function randomise(store: Store, seed: number): void {
  for (const [name, { shape }] of store.tensors) {
    const random = createRandom(deriveSeed(seed, "weights", name));
    const values = new Float32Array(sizeOf(shape));
    const deviation = deviationOf(name, shape[1]);
    for (let i = 0; i < values.length; i++) values[i] = shape.length === 1 ? 1 : deviation * randomNormal(random);
    store.write(name, values);
  }
}
