import { check, kernelNode, node, type Rule, sameShape, sizeOf, type Tensor } from "../tensor.js";
import { permute } from "./shape.js";

function transposed(x: Tensor): Tensor {
  const rank = x.shape.length;
  return permute(
    x,
    x.shape.map((_, axis) => (axis < rank - 2 ? axis : 2 * rank - 3 - axis)),
  );
}

/** a × b over the last two dimensions, with either transposed first. Leading dimensions must be equal. */
export function matmul(a: Tensor, b: Tensor, { transposeA = false, transposeB = false } = {}): Tensor {
  const [m, k] = transposeA ? a.shape.slice(-2).reverse() : a.shape.slice(-2);
  const [depth, n] = transposeB ? b.shape.slice(-2).reverse() : b.shape.slice(-2);
  const batch = a.shape.slice(0, -2);
  check(
    a.shape.length >= 2 && b.shape.length >= 2 && k === depth && sameShape(batch, b.shape.slice(0, -2)),
    "matmul",
    a,
    b,
  );
  const shape = [...batch, m, n];
  const work = 2 * sizeOf(shape) * k;

  if (a.target.kernels && batch.length === 0) {
    const rule: Rule = (dy) => [
      transposeA
        ? matmul(b, dy, { transposeA: transposeB, transposeB: true })
        : matmul(dy, b, { transposeB: !transposeB }),
      transposeB
        ? matmul(dy, a, { transposeA: true, transposeB: transposeA })
        : matmul(a, dy, { transposeA: !transposeA }),
    ];
    return kernelNode("matmul", shape, [a, b], { argument: Number(transposeA) + 2 * Number(transposeB), rule, work });
  }
  // ggml multiplies rows with rows, and aborts on a transposed view, so other layouts are copied first.
  const [x, w] = [transposeA ? transposed(a) : a, transposeB ? b : transposed(b)];
  return node(shape, [x, w], (ggml, context, [left, right]) => ggml.mul_mat(context, right, left), {
    rule: (dy) => [matmul(dy, w), matmul(dy, x, { transposeA: true })],
    work: 4 * work,
  });
}

/** x × weightᵀ, for a weight of [outputs, inputs]. */
export function linear(x: Tensor, weight: Tensor): Tensor {
  return matmul(x, weight, { transposeB: true });
}
