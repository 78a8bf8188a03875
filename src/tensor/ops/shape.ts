/** Ops that move, repeat or sum values without other arithmetic. */
import { GGML_TYPE } from "../ggml.js";
import {
  check,
  type Emit,
  extents,
  indices,
  node,
  type Rule,
  type Shape,
  sameShape,
  sizeOf,
  type Tensor,
} from "../tensor.js";

/**
 * A view of `x` with no gradient rule of its own. The allocator never computes in place over a view, which
 * also makes this the guard for stock ops that go wrong in place.
 */
export function alias(x: Tensor, shape: Shape = x.shape, options: { rule?: Rule; tracked?: boolean } = {}): Tensor {
  check(sizeOf(shape) === sizeOf(x.shape), "reshape", x, shape);
  return node(shape, [x], (ggml, context, [a]) => ggml.reshape_4d(context, a, ...extents(shape)), {
    ...options,
    memory: "view",
  });
}

export function reshape(x: Tensor, shape: Shape): Tensor {
  return sameShape(x.shape, shape) ? x : alias(x, shape, { rule: (dy) => [reshape(dy, x.shape)] });
}

/** The values of `result`, with `rule` as their gradient with respect to `sources`. */
export function withRule(result: Tensor, sources: readonly Tensor[], rule: Rule): Tensor {
  const emit: Emit = (ggml, context, [a]) => ggml.reshape_4d(context, a, ...extents(result.shape));
  return node(result.shape, [result, ...sources], emit, {
    rule: (dy, y) => [undefined, ...rule(dy, y)],
    memory: "view",
  });
}

/** The values of `x` from element `offset` on, as `shape`: how a kernel returns several results. No gradient flows. */
export function part(x: Tensor, offset: number, shape: Shape): Tensor {
  check(
    Number.isInteger(offset) && offset >= 0 && offset + sizeOf(shape) <= sizeOf(x.shape),
    `a view at ${offset}`,
    x,
    shape,
  );
  const [a, b, c, d] = extents(shape);
  const emit: Emit = (ggml, context, [source]) =>
    ggml.view_4d(context, source, a, b, c, d, 4 * a, 4 * a * b, 4 * a * b * c, 4 * offset);
  return node(shape, [x], emit, { memory: "view" });
}

/** Joins along the first dimension. */
export function concat(parts: readonly Tensor[]): Tensor {
  check(parts.length > 0, "concat");
  if (parts.length === 1) return parts[0];
  const half = parts.length >> 1;
  const [a, b] = [concat(parts.slice(0, half)), concat(parts.slice(half))];
  check(sameShape(a.shape.slice(1), b.shape.slice(1)), "concat", a, b);
  const shape = [a.shape[0] + b.shape[0], ...a.shape.slice(1)];
  return node(shape, [a, b], (ggml, context, [x, y]) => ggml.concat(context, x, y, shape.length - 1), {
    rule: (dy) => [part(dy, 0, a.shape), part(dy, sizeOf(a.shape), b.shape)],
  });
}

/** Dimension i of the result is dimension `order[i]` of `x`. */
export function permute(x: Tensor, order: readonly number[]): Tensor {
  const rank = x.shape.length;
  const inverse = x.shape.map((_, axis) => order.indexOf(axis));
  check(order.length === rank && !inverse.includes(-1), "permute", x, order);
  const axes = [0, 1, 2, 3].map((axis) => (axis < rank ? rank - 1 - inverse[rank - 1 - axis] : axis));
  const shape = order.map((axis) => x.shape[axis]);
  return node(shape, [x], (ggml, context, [a]) => ggml.cont(context, ggml.permute(context, a, ...axes)), {
    rule: (dy) => [permute(dy, inverse)],
  });
}

/** Whether `small` stretches to `shape`: aligned at the end, each of its dimensions is the same or 1. */
export function broadcasts(small: Shape, shape: Shape): boolean {
  const lead = shape.length - small.length;
  return lead >= 0 && small.every((dimension, i) => dimension === 1 || dimension === shape[lead + i]);
}

export function broadcast(x: Tensor, shape: Shape): Tensor {
  check(broadcasts(x.shape, shape), "broadcast", x, shape);
  return node(shape, [x], (ggml, context, [a]) => ggml.repeat_4d(context, a, ...extents(shape)), {
    rule: (dy) => [sumTo(dy, x.shape)],
  });
}

/** Sums over the dimensions along which `shape` would be broadcast. */
export function sumTo(x: Tensor, shape: Shape): Tensor {
  check(broadcasts(shape, x.shape), "sumTo", x, shape);
  if (sizeOf(shape) === sizeOf(x.shape)) return reshape(x, shape);
  const rowsOnly = shape.at(-1) === 1 && sizeOf(shape) === sizeOf(x.shape.slice(0, -1));
  const emit: Emit = (ggml, context, [a]) => {
    if (sizeOf(shape) === 1) return ggml.sum(context, a);
    if (rowsOnly) return ggml.sum_rows(context, a);
    return ggml.repeat_back(context, a, ggml.new_tensor_4d(context, GGML_TYPE.f32, ...extents(shape)));
  };
  return node(shape, [x], emit, { rule: (dy) => [broadcast(dy, x.shape)], work: sizeOf(x.shape) });
}

export function sumAll(x: Tensor): Tensor {
  return sumTo(x, [1]);
}

/** Sums the last dimension, and keeps it as 1. */
export function sumRows(x: Tensor): Tensor {
  return sumTo(x, [...x.shape.slice(0, -1), 1]);
}

/** Rows of a matrix, by index. */
export function gather(x: Tensor, rows: ArrayLike<number>): Tensor {
  check(x.shape.length === 2, "gather", x);
  const inputs = [x, indices(x.target, rows, x.shape[0])];
  return node([rows.length, x.shape[1]], inputs, (ggml, context, [a, b]) => ggml.get_rows(context, a, b), {
    integers: [1],
    rule: (dy) => [scatter(dy, rows, x.shape[0])],
  });
}

/** A matrix of `count` rows, zero but for row i of `x` added to row `rows[i]`. */
export function scatter(x: Tensor, rows: ArrayLike<number>, count: number): Tensor {
  check(x.shape.length === 2 && x.shape[0] === rows.length, `scatter to ${rows.length} rows`, x);
  const shape = [count, x.shape[1]];
  const emit: Emit = (ggml, context, [a, b]) =>
    ggml.get_rows_back(context, a, b, ggml.new_tensor_4d(context, GGML_TYPE.f32, ...extents(shape)));
  return node(shape, [x, indices(x.target, rows, count)], emit, { integers: [1], rule: (dy) => [gather(dy, rows)] });
}

/** Single values of `x`, by their place in row-major order. */
export function take(x: Tensor, places: ArrayLike<number>): Tensor {
  return reshape(gather(reshape(x, [sizeOf(x.shape), 1]), places), [places.length]);
}

/** Overwrites rows of a stored matrix. The result is that matrix, after the write. No gradient flows. */
export function writeRows(stored: Tensor, rows: ArrayLike<number>, x: Tensor): Tensor {
  check(
    stored.memory === "stored" && sameShape(x.shape, [rows.length, ...stored.shape.slice(1)]) && x.shape.length === 2,
    "writeRows",
    stored,
    x,
  );
  const inputs = [stored, x, indices(x.target, rows, stored.shape[0])];
  return node(stored.shape, inputs, (ggml, context, [a, b, c]) => ggml.set_rows(context, a, b, c), {
    integers: [2],
    memory: "view",
  });
}
