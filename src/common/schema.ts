/** Parsing by schema, with errors that name the key. */
import { distance } from "fastest-levenshtein";
import type { z } from "zod";
import { InputError } from "./errors.js";

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** The candidate that `word` most likely means. A dotted candidate also matches by its last part. */
export function nearest(word: string, candidates: readonly string[]): string | undefined {
  const last = (key: string) => key.slice(key.lastIndexOf(".") + 1);
  const apart = (a: string, b: string) => distance(a.slice(0, 200).toLowerCase(), b.toLowerCase());
  const cost = (key: string) => Math.min(apart(word, key), 2 * apart(last(word), last(key)) + 1.5);
  return [...candidates].sort((a, b) => cost(a) - cost(b))[0];
}

/** Every dotted key that a schema of nested objects knows. */
export function keysOf(schema: z.ZodType, prefix = ""): string[] {
  const { shape, innerType } = schema.def as { shape?: Record<string, z.ZodType>; innerType?: z.ZodType };
  if (innerType) return keysOf(innerType, prefix);
  return Object.entries(shape ?? {}).flatMap(([key, inner]) => [prefix + key, ...keysOf(inner, `${prefix}${key}.`)]);
}

function valueAt(value: unknown, path: readonly PropertyKey[]): unknown {
  return path.reduce((inner, key) => (inner as Record<PropertyKey, unknown> | undefined)?.[key], value);
}

/** The full name of an unknown key: a mistyped section is named down to its first setting. */
function fullName(value: unknown, path: readonly PropertyKey[]): string {
  const inner = valueAt(value, path);
  const [first] = isRecord(inner) ? Object.keys(inner) : [];
  return first === undefined ? path.join(".") : fullName(value, [...path, first]);
}

/** `where` opens the message, and `prefix` is put before each key in it. */
export function parse<T>(schema: z.ZodType<T>, value: unknown, where: string, prefix = ""): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  const issue = result.error.issues.find(({ code }) => code === "unrecognized_keys") ?? result.error.issues[0];
  if (issue.code === "unrecognized_keys") {
    const key = prefix + fullName(value, [...issue.path, issue.keys[0]]);
    const match = nearest(key, keysOf(schema, prefix));
    throw new InputError(`${where}: ${key} is unknown.${match ? ` Did you mean ${match}?` : ""}`);
  }
  const key = (prefix + issue.path.join(".")).replace(/\.$/, "");
  const given = key ? JSON.stringify(valueAt(value, issue.path))?.slice(0, 80) : undefined;
  const problem = issue.message.replace(/^Invalid (input|option): /, "").replace(/\.$/, "");
  const subject = key ? `${key}${given === undefined ? "" : ` is ${given}`}: ` : "";
  throw new InputError(`${where}: ${subject}${problem[0].toLowerCase()}${problem.slice(1)}.`);
}
