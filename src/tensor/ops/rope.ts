/** Rotary positions in the layout of Hugging Face's Llama: value i turns with value i + size / 2. */
import {
  check,
  constant,
  type Emit,
  floatBits,
  indices,
  kernelNode,
  node,
  sameShape,
  type Target,
  type Tensor,
} from "../tensor.js";

const NEOX_LAYOUT = 2;

function tunedInputs(target: Target, positions: ArrayLike<number>, frequencies: Float32Array): Tensor[] {
  const half = frequencies.length;
  const rowOf = new Map<number, number>();
  const rows = new Int32Array(positions.length);
  for (let i = 0; i < rows.length; i++) {
    if (!rowOf.has(positions[i])) rowOf.set(positions[i], rowOf.size);
    rows[i] = rowOf.get(positions[i]) as number;
  }
  const table = new Float32Array(rowOf.size * 2 * half);
  for (const [position, row] of rowOf) {
    for (let i = 0; i < half; i++) {
      const angle = Math.fround(position * frequencies[i]);
      table[2 * row * half + i] = Math.cos(angle);
      table[(2 * row + 1) * half + i] = Math.sin(angle);
    }
  }
  return [constant(target, table), indices(target, rows, rowOf.size)];
}

/** Returns a function that rotates any [tokens, heads, size] tensor; all layers share its tables. */
export function rotary(target: Target, positions: ArrayLike<number>, frequencies: Float32Array): (x: Tensor) => Tensor {
  const size = 2 * frequencies.length;
  const tables = target.kernels
    ? tunedInputs(target, positions, frequencies)
    : [
        constant(
          target,
          frequencies.map((frequency) => 1 / frequency),
        ),
        indices(target, positions, 2 ** 31),
      ];

  function rotate(x: Tensor, sign: 1 | -1): Tensor {
    check(sameShape(x.shape, [positions.length, x.shape[1], size]), "rope", x, [positions.length, size]);
    const options = { integers: [2], rule: (dy: Tensor) => [rotate(dy, sign === 1 ? -1 : 1)] };
    if (target.kernels) return kernelNode("rope", x.shape, [x, ...tables], { ...options, argument: floatBits(sign) });
    // With a base of 1, ggml's angle is the position divided by the given factor: any frequencies can be had.
    const emit: Emit = (ggml, context, [a, factors, at]) =>
      (sign === 1 ? ggml.rope_ext : ggml.rope_ext_back)(
        context,
        a,
        at,
        factors,
        size,
        NEOX_LAYOUT,
        0,
        1,
        1,
        0,
        1,
        0,
        0,
      );
    return node(x.shape, [x, ...tables], emit, options);
  }
  return (x) => rotate(x, 1);
}
