/** Turns rows into micro-batches in which every shared prefix stands once. */
import type { Row } from "../contract.js";
import { addSegment, type Batch, emptyBatch } from "./prefix-tree.js";

export interface Placed<R extends Row = Row> {
  row: R;
  /** In the caller's list. */
  index: number;
  /** The tokens that must be computed: none from the last target on. */
  length: number;
  /** How many of them the row before has too. */
  shared: number;
}

function commonLength(a: Placed, b: Placed): number {
  const most = Math.min(a.length, b.length);
  let at = 0;
  while (at < most && a.row.tokens[at] === b.row.tokens[at]) at++;
  return at;
}

/** In dictionary order, a row shares with its neighbour all that it shares with any row before it. */
export function arrange<R extends Row>(rows: readonly R[]): Placed<R>[] {
  const placed = rows
    .map((row, index) => ({ row, index, length: row.targets.at(-1) ?? 0, shared: 0 }))
    .filter(({ length }) => length > 0);
  placed.sort((a, b) => {
    const at = commonLength(a, b);
    return at < a.length && at < b.length ? a.row.tokens[at] - b.row.tokens[at] : a.length - b.length;
  });
  for (let i = 1; i < placed.length; i++) placed[i].shared = commonLength(placed[i - 1], placed[i]);
  return placed;
}

/** Cuts into micro-batches of about `budget` tokens, but never between rows with the same prompt. */
export function microBatches<R extends Row>(placed: readonly Placed<R>[], budget: number): Placed<R>[][] {
  const groups: { rows: Placed<R>[]; tokens: number }[] = [];
  for (const one of placed) {
    if (one.shared < one.row.targets[0]) groups.push({ rows: [], tokens: 0 });
    const group = groups[groups.length - 1];
    group.rows.push(one);
    group.tokens += one.length - one.shared;
  }
  const batches: Placed<R>[][] = [];
  let used = Number.POSITIVE_INFINITY;
  for (const { rows, tokens } of groups) {
    if (used + tokens > budget) {
      batches.push([]);
      used = rows[0].shared;
    }
    used += tokens;
    for (const one of rows) batches[batches.length - 1].push(one);
  }
  return batches;
}

/** One distribution over the next token. Rows with the same context, temperature and allowed set share it. */
export interface Prediction<R extends Row> {
  /** The place in the batch of the context's last token. */
  at: number;
  temperature: number;
  allowed: readonly number[] | undefined;
  /** The targets that it predicts: number `nth` of a row's. */
  targets: { placed: Placed<R>; nth: number }[];
}

export function pack<R extends Row>(rows: readonly Placed<R>[]): { batch: Batch; predictions: Prediction<R>[] } {
  const batch = emptyBatch();
  const predictions: Prediction<R>[] = [];
  const latestAt = new Map<number, Prediction<R>>();
  let path: number[] = [];
  for (const placed of rows) {
    const { tokens, targets, temperature = 1 } = placed.row;
    path = path.slice(0, placed.shared);
    const from = path.length;
    for (let at = from; at < placed.length; at++) path.push(batch.tokens.length + at - from);
    addSegment(batch, tokens, path, from);
    for (let nth = 0; nth < targets.length; nth++) {
      const [at, allowed] = [path[targets[nth] - 1], placed.row.allowed?.[nth] ?? undefined];
      let prediction = latestAt.get(at);
      if (prediction?.temperature !== temperature || prediction.allowed !== allowed) {
        prediction = { at, temperature, allowed, targets: [] };
        predictions.push(prediction);
        latestAt.set(at, prediction);
      }
      prediction.targets.push({ placed, nth });
    }
  }
  return { batch, predictions };
}
