/** Settings come in layers: defaults, the gym's recipe, a preset, a recipe file, the caller's. Later ones win. */
import { InputError } from "../common/errors.js";
import { isRecord, nearest } from "../common/schema.js";

export type Layer = Record<string, unknown>;

function mergeStages(stages: unknown[], changes: Layer): unknown[] {
  const names = stages.map((stage) => String((stage as Layer | null)?.name));
  const merged = [...stages];
  for (const [key, change] of Object.entries(changes)) {
    const at = /^\d+$/.test(key) ? Number(key) : names.indexOf(key);
    if (!(at in stages)) {
      throw new InputError(
        `There is no stage ${key}. ${names.length > 0 ? `Did you mean ${nearest(key, names)}?` : "This recipe has none."}`,
      );
    }
    merged[at] = merge(stages[at], change);
  }
  return merged;
}

/** Objects merge key by key, and anything else is replaced. Stages can also be changed one by one, by name or index. */
function merge(under: unknown, over: unknown): unknown {
  if (over === undefined) return under;
  if (!isRecord(over)) return over;
  const merged = new Map(Object.entries(isRecord(under) ? under : {}));
  for (const [key, value] of Object.entries(over)) {
    const old = merged.get(key);
    if (value !== undefined) {
      merged.set(
        key,
        key === "stages" && Array.isArray(old) && isRecord(value) ? mergeStages(old, value) : merge(old, value),
      );
    }
  }
  return Object.fromEntries(merged);
}

export function mergeAll(layers: readonly unknown[]): Layer {
  return layers.reduce(merge, {}) as Layer;
}

/** { "a.b": 1 } from { a: { b: 1 } }. */
export function flatten(layer: unknown, prefix = ""): [string, unknown][] {
  if (!isRecord(layer)) return layer === undefined ? [] : [[prefix, layer]];
  return Object.entries(layer).flatMap(([key, value]) => flatten(value, prefix ? `${prefix}.${key}` : key));
}

/** The layer for `key=value`. The value is JSON, or else a string. */
export function parseAssignment(text: string): Layer {
  const [, key, raw] = /^\s*([^=\s]+)\s*=(.*)$/s.exec(text) ?? [];
  if (!key) throw new InputError(`--set needs key=value, such as checkpoint.every=5, not "${text}".`);
  let value: unknown;
  try {
    value = JSON.parse(raw);
  } catch {
    value = raw;
  }
  return key.split(".").reduceRight((inner, part) => Object.fromEntries([[part, inner]]), value) as Layer;
}
