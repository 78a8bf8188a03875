import { add } from "./ops/elementwise.js";
import { alias } from "./ops/shape.js";
import { check, sameShape, type Tensor } from "./tensor.js";

/** The same values as a new leaf: `backward` stops here and reports the gradient. */
export function watch(x: Tensor): Tensor {
  return alias(x, x.shape, { tracked: true });
}

/** Adds the backward pass to the graph. Given the gradient of `output`, returns that of each leaf it depends on. */
export function backward(output: Tensor, seed: Tensor): Map<Tensor, Tensor> {
  check(sameShape(output.shape, seed.shape), "backward", output, seed);
  const gradients = new Map<Tensor, Tensor>();
  if (!output.tracked) return gradients;
  const reached = new Set([output]);
  for (const tensor of reached) {
    if (tensor.rule) for (const input of tensor.inputs) if (input.tracked) reached.add(input);
  }
  gradients.set(output, seed);
  for (const tensor of [...reached].sort((a, b) => b.id - a.id)) {
    const gradient = gradients.get(tensor);
    if (!tensor.rule || !gradient) continue;
    gradients.delete(tensor);
    tensor.rule(gradient, tensor).forEach((part, i) => {
      const input = tensor.inputs[i];
      if (!part || !input.tracked) return;
      check(sameShape(part.shape, input.shape), "a gradient rule", part, input);
      const earlier = gradients.get(input);
      gradients.set(input, earlier ? add(earlier, part) : part);
    });
  }
  return gradients;
}
