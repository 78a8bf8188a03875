/** Backpropagation layer by layer, so that the activations of any of them can be recomputed instead of held. */
import { backward, watch } from "../tensor/autograd.js";
import type { Tensor } from "../tensor/tensor.js";
import type { ModelConfig } from "./config.js";
import type { Pass } from "./decoder.js";

export type Gradients = ReadonlyMap<Tensor, Tensor>;

export interface Traced {
  states: Tensor;
  /** Hands each layer's gradients to `collect` as soon as they exist, so that their memory can be reused. */
  backward(gradient: Tensor, collect: (found: Gradients) => void): void;
}

/** The first `recomputed` layers keep only their input. */
export function trace(pass: Pass, recomputed: number): Traced {
  const embedded = pass.embed();
  let states = embedded;
  const applied = pass.layers.map((layer) => {
    const input = watch(states);
    states = layer(input);
    return { layer, input, output: states };
  });
  return {
    states,
    backward(seed, collect) {
      let gradient = seed;
      for (let i = applied.length - 1; i >= 0; i--) {
        const { layer, input, output } = applied[i];
        const found = backward(i < recomputed ? layer(input) : output, gradient);
        collect(found);
        gradient = found.get(input) as Tensor;
      }
      collect(backward(embedded, gradient));
    },
  };
}

/** About the bytes that one layer holds for one token until its backward pass. */
export function activationBytes({ width, heads, kvHeads, headSize, mlp, headNorm }: ModelConfig): number {
  return 4 * (4 * width + (headNorm ? 3 : 2) * (heads + kvHeads) * headSize + 3 * mlp);
}
