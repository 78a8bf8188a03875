/** Gives each distinct prefix one node, so that whatever sequences share is computed once. */
import type { Packed } from "../../model/decoder.js";
import type { Segment } from "../../tensor/ops/attention.js";

export interface PrefixTree {
  /** Nodes are numbered from 0 in the order of their making. */
  readonly size: number;
  /** Appends the node of one more token to `path`, which lists the nodes of a sequence so far. */
  extend(path: number[], token: number): void;
}

export function createPrefixTree(vocabulary: number): PrefixTree {
  const nodes = new Map<number, number>();
  return {
    get size() {
      return nodes.size;
    },
    extend(path, token) {
      const key = (path.length === 0 ? 0 : path[path.length - 1] + 1) * vocabulary + token;
      let node = nodes.get(key);
      if (node === undefined) {
        node = nodes.size;
        nodes.set(key, node);
      }
      path.push(node);
    },
  };
}

/** Tokens that wait for a forward pass. */
export interface Batch extends Packed {
  tokens: number[];
  positions: number[];
  segments: Segment[];
}

export function emptyBatch(): Batch {
  return { tokens: [], positions: [], segments: [] };
}

/** Adds the tokens from position `from` to the end of `path`, which attend along it. */
export function addSegment(batch: Batch, tokens: readonly number[], path: readonly number[], from: number): void {
  if (from === path.length) return;
  for (let at = from; at < path.length; at++) {
    batch.tokens.push(tokens[at]);
    batch.positions.push(at);
  }
  batch.segments.push({ queries: path.length - from, keys: path });
}
