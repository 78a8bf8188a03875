/**
 * Causal attention without padding. The queries are cut into consecutive segments, and each segment lists the key
 * rows that it sees. Segments may list the same rows, which is how a shared prefix is computed once and how
 * sequences read a common KV cache.
 */
import { sum } from "../../common/numbers.js";
import {
  check,
  indices,
  kernelNode,
  type Rule,
  ShapeError,
  sameShape,
  sizeOf,
  type Target,
  type Tensor,
} from "../tensor.js";
import { paddedAttention } from "./padded-attention.js";
import { part, withRule } from "./shape.js";

export interface Segment {
  queries: number;
  /** In order of position. The last query sees all of them, the one before it one fewer, and so on. */
  keys: ArrayLike<number>;
}

/** q is [queries, heads, size]; k and v are [keys, kv heads, size]. The result has the shape of q. */
export type Attend = (q: Tensor, k: Tensor, v: Tensor) => Tensor;

/** The largest head that the kernel's workspace holds. */
const MAX_TUNED_HEAD = 256;

/** The `segment` table and the key lists of attention.c. */
function tunedInputs(target: Target, segments: readonly Segment[], keyRows: number): Tensor[] {
  const table = new Int32Array(5 * segments.length);
  const lists = new Float64Array(sum(segments.map(({ keys }) => keys.length)));
  // An island starts where no later segment lists a key as low as any listed so far.
  const lowestFrom = new Array<number>(segments.length);
  for (let s = segments.length - 1, lowest = keyRows; s >= 0; s--) {
    const { keys } = segments[s];
    for (let j = 0; j < keys.length; j++) lowest = Math.min(lowest, keys[j]);
    lowestFrom[s] = lowest;
  }
  let [start, list, island, highest] = [0, 0, 0, -1];
  segments.forEach(({ queries, keys }, s) => {
    if (lowestFrom[s] > highest) island = highest + 1;
    table[5 * s] = start;
    table[5 * s + 1] = queries;
    table[5 * s + 2] = list;
    table[5 * s + 3] = keys.length;
    table[5 * s + 4] = island;
    for (let j = 0; j < keys.length; j++) {
      lists[list++] = keys[j];
      highest = Math.max(highest, keys[j]);
    }
    start += queries;
  });
  return [indices(target, table, 2 ** 31, [segments.length, 5]), indices(target, lists, keyRows)];
}

function tunedAttention(target: Target, segments: readonly Segment[], keyRows: number): Attend {
  const tables = tunedInputs(target, segments, keyRows);
  const pairs = sum(segments.map(({ queries, keys }) => queries * keys.length));
  return (q, k, v) => {
    const inputs = [q, k, v, ...tables];
    const [qSize, kSize] = [sizeOf(q.shape), sizeOf(k.shape)];
    const options = { integers: [3, 4], work: 8 * pairs * q.shape[1] * q.shape[2] };
    // The gradient that arrives is that of the result alone: the log-sum-exps behind it are for the backward kernel.
    const packed = kernelNode("attention", [qSize + q.shape[0] * q.shape[1]], inputs, options);
    const rule: Rule = (dy) => {
      const all = kernelNode("attention_back", [qSize + 2 * kSize], [...inputs, packed, dy], options);
      return [part(all, 0, q.shape), part(all, qSize, k.shape), part(all, qSize + kSize, k.shape)];
    };
    return withRule(part(packed, 0, q.shape), [q, k, v], rule);
  };
}

/** Returns the attention over these segments; all layers share its tables. */
export function causalAttention(target: Target, segments: readonly Segment[], keyRows: number): Attend {
  for (const { queries, keys } of segments) {
    if (!Number.isInteger(queries) || queries < 1 || queries > keys.length) {
      throw new ShapeError(`a segment cannot have ${queries} queries and ${keys.length} keys`);
    }
  }
  const queryRows = sum(segments.map(({ queries }) => queries));
  const stock = paddedAttention(target, segments);
  const tuned = target.kernels && tunedAttention(target, segments, keyRows);
  return (q, k, v) => {
    const [, heads, size] = q.shape;
    const fits = sameShape(q.shape, [queryRows, heads, size]) && sameShape(k.shape, [keyRows, k.shape[1], size]);
    check(fits && sameShape(k.shape, v.shape) && heads % k.shape[1] === 0, "attention", q, k, v);
    return (tuned && size <= MAX_TUNED_HEAD ? tuned : stock)(q, k, v);
  };
}
