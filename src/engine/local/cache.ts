/** The KV cache: one slot for each node of a prefix tree, so that sequences share whatever prefix they can. */
import { MemoryError } from "../../common/errors.js";
import { cacheShapes, forward, logitsOf, planPass } from "../../model/decoder.js";
import type { Store } from "../../tensor/store.js";
import { logitRows } from "./head.js";
import { batchTokens, type Workplace } from "./passes.js";
import { addSegment, createPrefixTree, emptyBatch, type PrefixTree } from "./prefix-tree.js";

export interface Sequence {
  tokens: number[];
  /** The slots of the tokens that the cache holds. It starts empty. */
  path: number[];
}

export interface Cache {
  /** The most slots that it would hold by choice. */
  budget(): number;
  /** Makes room for this many more tokens, forgetting all others if it must. */
  reserve(tokens: number): void;
  /** Computes what is new in the sequences, and calls `use` once for each set of equal ones with their next logits. */
  advance<S extends Sequence>(sequences: readonly S[], use: (equal: S[], logits: Float32Array) => void): Promise<void>;
  clear(): void;
}

const MAX_CACHE_BYTES = 2e9;
/** Well below the most entries that a Map can have. */
const MAX_SLOTS = 2 ** 22;

export function createCache(place: Workplace): Cache {
  const { device, decoder } = place;
  const { config } = decoder;
  const slotBytes = 8 * config.layers * config.kvHeads * config.headSize;
  let held: { store: Store; tree: PrefixTree; capacity: number } | undefined;

  const cache: Cache = {
    budget: () =>
      Math.floor(
        Math.min(MAX_SLOTS, MAX_CACHE_BYTES / slotBytes, (device.memoryLeft() / slotBytes + (held?.capacity ?? 0)) / 2),
      ),
    reserve(tokens) {
      if (held && held.tree.size + tokens <= held.capacity) return;
      // Spare slots let later turns find their history. The system only backs those that are written.
      const capacity = Math.max(tokens, Math.min(cache.budget(), 16 * tokens));
      cache.clear();
      try {
        const store = device.store(cacheShapes(config, capacity), { purpose: `a KV cache of ${capacity} tokens` });
        held = { store, tree: createPrefixTree(config.vocabulary), capacity };
      } catch (error) {
        if (!(error instanceof MemoryError)) throw error;
        throw new MemoryError(
          `${error.message} Lower sampling.maxTokens, shorten the prompt, or raise the setting memory.`,
        );
      }
    },
    async advance(sequences, use) {
      const { store, tree } = held as NonNullable<typeof held>;
      const [maxTokens, maxWanted] = [batchTokens(place), logitRows(config)];
      let [batch, slots, wanted] = [emptyBatch(), [] as number[], [] as number[]];
      const equalsBySlot = new Map<number, (typeof sequences)[number][]>();
      const work = [{ batch, slots, wanted }];
      const placeOf = new Map<number, number>();

      for (const sequence of sequences) {
        const { tokens, path } = sequence;
        const [known, firstNew] = [path.length, tree.size];
        for (let at = known; at < tokens.length; at++) tree.extend(path, tokens[at]);
        const last = path[path.length - 1];
        const equals = equalsBySlot.get(last);
        if (equals) {
          equals.push(sequence);
          continue;
        }
        equalsBySlot.set(last, [sequence]);
        if (placeOf.has(last) && wanted.length < maxWanted) {
          wanted.push(placeOf.get(last) as number);
          continue;
        }
        // The cache keeps no logits, so the last token is computed even if its slot is filled.
        let from = path.length - Math.max(1, tree.size - firstNew);
        while (from < path.length) {
          if (batch.tokens.length >= maxTokens || wanted.length >= maxWanted) {
            [batch, slots, wanted] = [emptyBatch(), [], []];
            work.push({ batch, slots, wanted });
            placeOf.clear();
          }
          const to = Math.min(path.length, from + maxTokens - batch.tokens.length);
          addSegment(batch, tokens, path.slice(0, to), from);
          for (; from < to; from++) placeOf.set(path[from], slots.push(path[from]) - 1);
        }
        wanted.push(slots.length - 1);
      }

      for (const { batch, slots, wanted } of work) {
        const pass = planPass(decoder, batch, wanted, { store, slots });
        const states = forward(pass);
        const [logits] = await device.run(wanted.length > 0 ? [logitsOf(decoder, states)] : [], pass.writes);
        wanted.forEach((at, i) => {
          use(equalsBySlot.get(slots[at]) ?? [], logits.subarray(i * config.vocabulary, (i + 1) * config.vocabulary));
        });
      }
    },
    clear() {
      held?.store.dispose();
      held = undefined;
    },
  };
  return cache;
}
