/**
 * A tensor is a node of a lazy graph: nothing reaches ggml until `device.run` asks for a result. ggml aborts the
 * process on a bad shape or index, so every op checks its operands here first.
 *
 * Shapes are in row-major order, as in PyTorch (ggml lists them the other way round). Every tensor is contiguous.
 */
import type { KernelName, Kernels } from "./compile.js";
import { GGML_TYPE, type Ggml, type Pointer } from "./ggml.js";

export type Shape = readonly number[];

/** What an op needs to know of its device. */
export interface Target {
  readonly kernels: Kernels | undefined;
}

/** Makes the ggml node from those of the inputs, with at most NODES_PER_TENSOR ggml tensors. */
export type Emit = (ggml: Ggml, context: Pointer, inputs: Pointer[]) => Pointer;
export const NODES_PER_TENSOR = 2;

/** From the gradient of a result, that of each input. Those that nothing uses are never computed. */
export type Rule = (gradient: Tensor, result: Tensor) => (Tensor | undefined)[];

export interface Tensor {
  /** Nodes run in the order of their ids, so building order decides how long results stay in memory. */
  readonly id: number;
  readonly target: Target;
  readonly shape: Shape;
  readonly type: keyof typeof GGML_TYPE;
  readonly inputs: readonly Tensor[];
  readonly emit: Emit;
  readonly rule: Rule | undefined;
  /** Whether gradients flow here. A tracked tensor without a rule is a leaf: a parameter, or a cut made by `watch`. */
  readonly tracked: boolean;
  /** `view` shares the memory of its first input, and `stored` outlives the graph. */
  readonly memory: "own" | "view" | "stored";
  /** The contents of a constant. */
  readonly data: Float32Array | Int32Array | undefined;
  /** Roughly the floating-point operations that it takes. */
  readonly work: number;
}

export class ShapeError extends Error {
  override name = "ShapeError";
}

export function check(condition: boolean, op: string, ...operands: (Tensor | Shape)[]): void {
  if (condition) return;
  const shapes = operands.map((operand) => `[${"shape" in operand ? operand.shape : operand}]`);
  throw new ShapeError(`${op} cannot take ${shapes.join(" and ")}`);
}

export function sizeOf(shape: Shape): number {
  let size = 1;
  for (const dimension of shape) size *= dimension;
  return size;
}

export function sameShape(a: Shape, b: Shape): boolean {
  return a.length === b.length && a.every((dimension, i) => dimension === b[i]);
}

/** The shape in ggml's order, padded to four dimensions. */
export function extents(shape: Shape): [number, number, number, number] {
  const rank = shape.length;
  return [shape[rank - 1], shape[rank - 2] ?? 1, shape[rank - 3] ?? 1, shape[rank - 4] ?? 1];
}

/** koffi would truncate a fraction or NaN silently, and ggml counts some elements in 32 bits. */
export function checkShape(shape: Shape): void {
  const whole = shape.every((dimension) => Number.isInteger(dimension) && dimension > 0);
  check(whole && shape.length >= 1 && shape.length <= 4 && sizeOf(shape) < 2 ** 31, "a tensor", shape);
}

let nextId = 0;

type Optional = Partial<Pick<Tensor, "type" | "rule" | "tracked" | "memory" | "data" | "work">>;

export function leaf(
  target: Target,
  shape: Shape,
  emit: Emit,
  options: Optional,
  inputs: readonly Tensor[] = [],
): Tensor {
  checkShape(shape);
  const { type = "f32", rule, tracked = false, memory = "own", data, work = 0 } = options;
  return { id: nextId++, target, shape, type, inputs, emit, rule, tracked, memory, data, work };
}

/** The result of an op. Its inputs are float32, except for those at the positions in `integers`. */
export function node(
  shape: Shape,
  inputs: readonly Tensor[],
  emit: Emit,
  options: Optional & { integers?: number[] } = {},
): Tensor {
  const { target } = inputs[0];
  let tracked = false;
  inputs.forEach((input, i) => {
    if (input.target !== target) throw new ShapeError("the operands are on different devices");
    const type = options.integers?.includes(i) ? "i32" : "f32";
    if (input.type !== type) throw new ShapeError(`operand ${i} must be ${type}, not ${input.type}`);
    tracked ||= input.tracked && options.rule !== undefined;
  });
  const work = options.work ?? (options.memory === "view" ? 0 : 8 * sizeOf(shape));
  return leaf(
    target,
    shape,
    emit,
    { rule: options.rule, memory: options.memory, tracked: options.tracked ?? tracked, work },
    inputs,
  );
}

/** The result of a tuned kernel. `argument` is one unsigned 32-bit value. */
export function kernelNode(
  name: KernelName,
  shape: Shape,
  inputs: readonly Tensor[],
  options: Optional & { integers?: number[]; argument?: number } = {},
): Tensor {
  const kernel = inputs[0].target.kernels?.[name];
  if (!kernel) throw new Error(`the kernel ${name} is not loaded`);
  const argument = BigInt(options.argument ?? 0);
  const allThreads = -1;
  const emit: Emit = (ggml, context, pointers) =>
    ggml.custom_4d(
      context,
      GGML_TYPE.f32,
      ...extents(shape),
      BigUint64Array.from(pointers),
      pointers.length,
      kernel,
      allThreads,
      argument,
    );
  return node(shape, inputs, emit, options);
}

export function floatBits(value: number): number {
  return new Uint32Array(Float32Array.of(value).buffer)[0];
}

function withData(target: Target, data: Float32Array | Int32Array, shape: Shape, type: Tensor["type"]): Tensor {
  check(data.length === sizeOf(shape), `a constant of ${data.length} values`, shape);
  const emit: Emit = (ggml, context) => ggml.new_tensor_4d(context, GGML_TYPE[type], ...extents(shape));
  return leaf(target, shape, emit, { type, data });
}

export function constant(target: Target, values: ArrayLike<number>, shape: Shape = [values.length]): Tensor {
  return withData(target, values instanceof Float32Array ? values : new Float32Array(values), shape, "f32");
}

/** Whole numbers in [0, limit), copied so that they cannot change after the check. */
export function indices(
  target: Target,
  values: ArrayLike<number>,
  limit: number,
  shape: Shape = [values.length],
): Tensor {
  const data = new Int32Array(values);
  for (let i = 0; i < data.length; i++) {
    if (data[i] !== values[i] || data[i] < 0 || data[i] >= limit) {
      throw new ShapeError(`index ${values[i]} is outside [0, ${limit})`);
    }
  }
  return withData(target, data, shape, "i32");
}
