import { check, floatBits, kernelNode, node, sameShape, type Tensor } from "../tensor.js";
import { mul } from "./elementwise.js";
import { alias, sumTo } from "./shape.js";

/** The weight's gradient is summed in this many groups of rows, whatever the number of threads. */
const GROUPS = 16;

/** x / sqrt(mean(x²) + epsilon) × weight, over the last dimension. */
export function rmsNorm(x: Tensor, weight: Tensor, epsilon: number): Tensor {
  check(sameShape(weight.shape, x.shape.slice(-1)) && epsilon >= 0, `rmsNorm with epsilon ${epsilon}`, x, weight);
  if (x.target.kernels) {
    const argument = floatBits(epsilon);
    return kernelNode("rms_norm", x.shape, [x, weight], {
      argument,
      rule: (dy) => [
        kernelNode("rms_norm_back", x.shape, [x, weight, dy], { argument }),
        sumTo(kernelNode("rms_norm_weight_back", [GROUPS, ...weight.shape], [x, dy], { argument }), weight.shape),
      ],
    });
  }
  const normed = node(x.shape, [x], (ggml, context, [a]) => ggml.rms_norm(context, a, epsilon), {
    // The order is (dy, x), although ggml's header says otherwise.
    rule: (dy) => [
      node(x.shape, [alias(dy), alias(x)], (ggml, context, [a, b]) => ggml.rms_norm_back(context, a, b, epsilon)),
    ],
  });
  return mul(normed, weight);
}
