/** The decoder of the Llama family, over tokens packed without padding. */
import { type Attend, causalAttention, type Segment } from "../tensor/ops/attention.js";
import { add, scale } from "../tensor/ops/elementwise.js";
import { linear } from "../tensor/ops/matmul.js";
import { rmsNorm } from "../tensor/ops/norm.js";
import { rotary } from "../tensor/ops/rope.js";
import { gather, reshape, writeRows } from "../tensor/ops/shape.js";
import { swiglu } from "../tensor/ops/swiglu.js";
import type { Store } from "../tensor/store.js";
import type { Shape, Tensor } from "../tensor/tensor.js";
import type { ModelConfig } from "./config.js";

export interface Decoder {
  config: ModelConfig;
  base: Store;
  lora?: { store: Store; scale: number };
  valueHead?: Store;
}

export interface Packed {
  tokens: ArrayLike<number>;
  positions: ArrayLike<number>;
  /** Their keys are places in `tokens`, or slots of the cache if there is one. */
  segments: readonly Segment[];
}

export interface CacheAccess {
  store: Store;
  /** Where each packed token's key and value go. */
  slots: ArrayLike<number>;
}

export function cacheShapes({ layers, kvHeads, headSize }: ModelConfig, capacity: number): Map<string, Shape> {
  const names = Array.from({ length: layers }, (_, layer) => [`k.${layer}`, `v.${layer}`]).flat();
  return new Map(names.map((name) => [name, [capacity, kvHeads * headSize]]));
}

export function valueHeadShapes({ width }: ModelConfig): Map<string, Shape> {
  return new Map<string, Shape>([
    ["value_head.weight", [1, width]],
    ["value_head.bias", [1]],
  ]);
}

function project({ base, lora }: Decoder, name: string, x: Tensor): Tensor {
  let y = linear(x, base.get(`${name}.weight`));
  const bias = base.tensors.get(`${name}.bias`);
  if (bias) y = add(y, bias);
  if (!lora?.store.tensors.has(`${name}.lora_A.weight`)) return y;
  const narrow = scale(linear(x, lora.store.get(`${name}.lora_A.weight`)), lora.scale);
  return add(y, linear(narrow, lora.store.get(`${name}.lora_B.weight`)));
}

/** A stage of the forward pass. It can be applied twice, which is how activations are recomputed. */
export type Layer = (x: Tensor) => Tensor;

export interface Pass {
  embed(): Tensor;
  /** The last one returns the final, normalised states of the wanted tokens alone: [wanted, width]. */
  layers: Layer[];
  /** The cache writes of the layers applied so far. */
  writes: Tensor[];
}

export function planPass(decoder: Decoder, packed: Packed, wanted: ArrayLike<number>, cache?: CacheAccess): Pass {
  const { config, base } = decoder;
  const { heads, kvHeads, headSize, epsilon } = config;
  const embedding = base.get("model.embed_tokens.weight");
  const count = packed.tokens.length;
  const keyRows = cache ? cache.store.get("k.0").shape[0] : count;
  const rotate = rotary(embedding.target, packed.positions, config.frequencies);
  const attend: Attend = causalAttention(embedding.target, packed.segments, keyRows);
  const norm = (x: Tensor, name: string) => rmsNorm(x, base.get(`${name}.weight`), epsilon);
  const writes: Tensor[] = [];

  function remember(x: Tensor, name: string): Tensor {
    if (!cache) return x;
    const written = writeRows(cache.store.get(name), cache.slots, reshape(x, [count, kvHeads * headSize]));
    writes.push(written);
    return reshape(written, [keyRows, kvHeads, headSize]);
  }

  function attention(x: Tensor, layer: number): Tensor {
    const name = `model.layers.${layer}.self_attn`;
    const split = (kind: string, parts: number) =>
      reshape(project(decoder, `${name}.${kind}_proj`, x), [count, parts, headSize]);
    const placed = (kind: string, parts: number) =>
      rotate(config.headNorm ? norm(split(kind, parts), `${name}.${kind}_norm`) : split(kind, parts));
    const q = placed("q", heads);
    const k = remember(placed("k", kvHeads), `k.${layer}`);
    const v = remember(split("v", kvHeads), `v.${layer}`);
    return reshape(attend(q, k, v), [count, heads * headSize]);
  }

  function block(input: Tensor, layer: number): Tensor {
    const name = `model.layers.${layer}`;
    const last = layer === config.layers - 1;
    // After the last attention, no token needs any other.
    const keep = (x: Tensor) => (last && wanted.length > 0 ? gather(x, wanted) : x);
    const mixed = keep(attention(norm(input, `${name}.input_layernorm`), layer));
    const x = add(keep(input), project(decoder, `${name}.self_attn.o_proj`, mixed));
    const normed = norm(x, `${name}.post_attention_layernorm`);
    const gated = swiglu(
      project(decoder, `${name}.mlp.gate_proj`, normed),
      project(decoder, `${name}.mlp.up_proj`, normed),
    );
    const output = add(x, project(decoder, `${name}.mlp.down_proj`, gated));
    return last ? norm(output, "model.norm") : output;
  }

  return {
    embed: () => gather(embedding, packed.tokens),
    layers: Array.from({ length: config.layers }, (_, layer) => (x) => block(x, layer)),
    writes,
  };
}

export function forward({ embed, layers }: Pass): Tensor {
  return layers.reduce((x, layer) => layer(x), embed());
}

/** [states, vocabulary] */
export function logitsOf({ config, base }: Decoder, states: Tensor): Tensor {
  return linear(states, base.get(config.tied ? "model.embed_tokens.weight" : "lm_head.weight"));
}

/** [states, 1] */
export function valuesOf(valueHead: Store, states: Tensor): Tensor {
  return add(linear(states, valueHead.get("value_head.weight")), valueHead.get("value_head.bias"));
}
