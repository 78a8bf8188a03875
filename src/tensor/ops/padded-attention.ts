/** Attention from stock ops: segments of about the same size are padded into one batch. */
import { constant, type Target, type Tensor } from "../tensor.js";
import type { Attend, Segment } from "./attention.js";
import { add, scale } from "./elementwise.js";
import { matmul } from "./matmul.js";
import { concat, gather, permute, reshape } from "./shape.js";
import { MASKED, softmax } from "./softmax.js";

interface Batch {
  count: number;
  queryRows: number[];
  keyRows: number[];
  /** [count, 1, queries, keys] */
  mask: Tensor;
}

/** The batches, and for each query its row among their joined results. */
function plan(target: Target, segments: readonly Segment[]): { batches: Batch[]; order: number[] } {
  const buckets = new Map<string, (Segment & { start: number })[]>();
  let next = 0;
  for (const segment of segments) {
    const key = [segment.queries, Math.max(16, segment.keys.length)].map((n) => Math.ceil(Math.log2(n))).join();
    const bucket = buckets.get(key) ?? [];
    buckets.set(key, bucket);
    bucket.push({ ...segment, start: next });
    next += segment.queries;
  }
  const order = new Array<number>(next);
  let row = 0;
  const batches = [...buckets.values()].map((bucket) => {
    const height = bucket.reduce((most, { queries }) => Math.max(most, queries), 0);
    const width = bucket.reduce((most, { keys }) => Math.max(most, keys.length), 0);
    const mask = new Float32Array(bucket.length * height * width);
    const [queryRows, keyRows]: number[][] = [[], []];
    bucket.forEach(({ start, queries, keys }, b) => {
      for (let j = 0; j < width; j++) keyRows.push(keys[Math.min(j, keys.length - 1)]);
      for (let i = 0; i < height; i++, row++) {
        const query = Math.min(i, queries - 1);
        const at = (b * height + i) * width;
        queryRows.push(start + query);
        mask.fill(MASKED, at + keys.length - queries + query + 1, at + width);
        if (i < queries) order[start + i] = row;
      }
    });
    return {
      count: bucket.length,
      queryRows,
      keyRows,
      mask: constant(target, mask, [bucket.length, 1, height, width]),
    };
  });
  return { batches, order };
}

export function paddedAttention(target: Target, segments: readonly Segment[]): Attend {
  let planned: ReturnType<typeof plan> | undefined;
  return (q, k, v) => {
    planned ??= plan(target, segments);
    const [[, heads, size], [, kvHeads]] = [q.shape, k.shape];
    const results = planned.batches.map(({ count, queryRows, keyRows, mask }) => {
      const [, , height, width] = mask.shape;
      const byHead = (x: Tensor, rows: number[]) => {
        const picked = gather(reshape(x, [x.shape[0], x.shape[1] * size]), rows);
        return permute(reshape(picked, [count, rows.length / count, x.shape[1], size]), [0, 2, 1, 3]);
      };
      // The query heads that share a key head are stacked as further queries of it.
      const stacked = (last: number) => [count, kvHeads, (heads / kvHeads) * height, last];
      const queries = reshape(scale(byHead(q, queryRows), size ** -0.5), stacked(size));
      const scores = reshape(matmul(queries, byHead(k, keyRows), { transposeB: true }), [count, heads, height, width]);
      const mixed = matmul(reshape(softmax(add(scores, mask)), stacked(width)), byHead(v, keyRows));
      return reshape(permute(reshape(mixed, [count, heads, height, size]), [0, 2, 1, 3]), [
        count * height,
        heads * size,
      ]);
    });
    return reshape(gather(concat(results), planned.order), q.shape);
  };
}
