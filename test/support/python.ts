import { join } from "node:path";
import { expect } from "vitest";
import { succeed } from "./cli.js";
import { ROOT } from "./files.js";

/** PYTHON must have the packages of test/reference/requirements.txt. Without them these tests fail; none skips. */
export const python = (script, args, options) =>
  succeed(process.env.PYTHON ?? "python3", [join(ROOT, "test/reference", script), ...args], options);

export const ask = async (question, options) =>
  JSON.parse(await python("ask.py", [], { input: JSON.stringify(question), ...options }));

export function expectSameScores(ours, theirs, tolerance) {
  expect(ours.tokens).toEqual(theirs.tokens);
  expect(Math.max(...theirs.logprobs.map((value, i) => Math.abs(value - ours.logprobs[i])))).toBeLessThan(tolerance);
}
