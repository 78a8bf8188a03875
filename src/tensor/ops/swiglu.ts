import { check, kernelNode, node, sameShape, sizeOf, type Tensor } from "../tensor.js";
import { mul } from "./elementwise.js";
import { part } from "./shape.js";

/** silu(gate) × up */
export function swiglu(gate: Tensor, up: Tensor): Tensor {
  const { shape } = gate;
  check(sameShape(shape, up.shape), "swiglu", gate, up);
  if (gate.target.kernels) {
    return kernelNode("swiglu", shape, [gate, up], {
      rule: (dy) => {
        const both = kernelNode("swiglu_back", [2, sizeOf(shape)], [gate, up, dy]);
        return [part(both, 0, shape), part(both, sizeOf(shape), shape)];
      },
    });
  }
  const activated = node(shape, [gate], (ggml, context, [a]) => ggml.silu(context, a), {
    rule: (dy) => [node(shape, [dy, gate], (ggml, context, [a, b]) => ggml.silu_back(context, a, b))],
  });
  return mul(activated, up);
}
