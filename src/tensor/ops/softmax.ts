import { check, type Emit, kernelNode, node, type Rule, sizeOf, type Tensor } from "../tensor.js";
import { add, clamp, exp, log, mul, scale, sub } from "./elementwise.js";
import { alias, concat, part, reshape, sumRows, withRule } from "./shape.js";

/** Added to a logit to rule it out. It is finite, because −Infinity makes NaN of a fully masked row and of p × log p. */
export const MASKED = -1e30;

/** Over the last dimension. */
export function softmax(x: Tensor): Tensor {
  const back: Emit = (ggml, context, [dy, y]) => ggml.soft_max_ext_back(context, dy, y, 1, 0);
  return node(x.shape, [x], (ggml, context, [a]) => ggml.soft_max_ext(context, a, null, 1, 0), {
    // In place over y, ggml's backward op gives wrong gradients.
    rule: (dy, y) => [node(x.shape, [dy, alias(y)], back)],
  });
}

function stockStats(logits: Tensor): Tensor {
  // ggml has no row maximum, and log(softmax) underflows. But log Σ e^x = Σ p x + entropy, and both terms are safe.
  const p = softmax(logits);
  const entropy = scale(sumRows(mul(log(clamp(p, 1e-37, 1)), p)), -1);
  // Rounding leaves Σ p a little off 1, which large logits would magnify, so the mean is refined once.
  const rough = sumRows(mul(logits, p));
  const centre = add(rough, sumRows(mul(sub(logits, rough), p)));
  return concat([add(centre, entropy), entropy]);
}

/** For logits of [rows, classes], a tensor of [2, rows]: each row's log-sum-exp, then the entropy of its softmax. */
export function softmaxStats(logits: Tensor): Tensor {
  check(logits.shape.length === 2, "softmaxStats", logits);
  const [rows] = logits.shape;
  if (logits.target.kernels) {
    return kernelNode("softmax_stats", [2, rows], [logits], {
      rule: (dy, stats) => [kernelNode("softmax_stats_back", logits.shape, [logits, stats, dy])],
      work: 16 * sizeOf(logits.shape),
    });
  }
  const halves = (x: Tensor) => [part(x, 0, [rows, 1]), part(x, rows, [rows, 1])];
  const rule: Rule = (dy, stats) => {
    const [[logSum, entropy], [dLogSum, dEntropy]] = [halves(stats), halves(dy)];
    const logp = sub(logits, logSum);
    return [mul(exp(logp), scale(sub(mul(add(logp, entropy), dEntropy), dLogSum), -1))];
  };
  return withRule(reshape(stockStats(alias(logits)), [2, rows]), [logits], rule);
}
