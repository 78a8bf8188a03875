/** Arithmetic on each value. In binary ops the second operand may be broadcast to the first. */
import { check, node, type Rule, type Tensor } from "../tensor.js";
import { broadcasts, sumTo } from "./shape.js";

function binary(op: "add" | "sub" | "mul", a: Tensor, b: Tensor, rule: Rule): Tensor {
  check(broadcasts(b.shape, a.shape), op, a, b);
  return node(a.shape, [a, b], (ggml, context, [x, y]) => ggml[op](context, x, y), { rule });
}

function unary(op: "exp" | "log" | "step", x: Tensor, rule?: Rule): Tensor {
  return node(x.shape, [x], (ggml, context, [a]) => ggml[op](context, a), { rule });
}

export function add(a: Tensor, b: Tensor): Tensor {
  return binary("add", a, b, (dy) => [dy, sumTo(dy, b.shape)]);
}

export function sub(a: Tensor, b: Tensor): Tensor {
  return binary("sub", a, b, (dy) => [dy, scale(sumTo(dy, b.shape), -1)]);
}

export function mul(a: Tensor, b: Tensor): Tensor {
  return binary("mul", a, b, (dy) => [mul(dy, b), sumTo(mul(dy, a), b.shape)]);
}

/** factor × x + bias */
export function scale(x: Tensor, factor: number, bias = 0): Tensor {
  if (factor === 1 && bias === 0) return x;
  return node(x.shape, [x], (ggml, context, [a]) => ggml.scale_bias(context, a, factor, bias), {
    rule: (dy) => [scale(dy, factor)],
  });
}

export function exp(x: Tensor): Tensor {
  return unary("exp", x, (dy, y) => [mul(dy, y)]);
}

/** No gradient flows. */
export function log(x: Tensor): Tensor {
  return unary("log", x);
}

/** 1 where x > 0, else 0. */
function positive(x: Tensor): Tensor {
  return unary("step", x);
}

export function clamp(x: Tensor, low: number, high: number): Tensor {
  check(low <= high, `clamp to [${low}, ${high}]`, x);
  return node(x.shape, [x], (ggml, context, [a]) => ggml.clamp(context, a, low, high), {
    rule: (dy) => [mul(dy, scale(add(positive(scale(x, -1, low)), positive(scale(x, 1, -high))), -1, 1))],
  });
}

/** At a tie the gradient goes to `a`. */
export function maximum(a: Tensor, b: Tensor): Tensor {
  const takesB = positive(sub(b, a));
  return add(mul(a, scale(takesB, -1, 1)), mul(b, takesB));
}
