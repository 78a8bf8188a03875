import { join } from "node:path";
import { expect } from "vitest";
import { loadKernels } from "../../src/tensor/compile.js";
import { fresh, tensorsIn } from "./files.js";

/** Without a compiler only the stock ops can be tested, which CI does not accept. */
export const KERNELS = process.env.CI || (await loadKernels()).kernels ? ["tuned", "stock"] : ["stock"];

/** The largest error must be within `tolerance` of the largest expected value, or of `floor` if that is larger. */
export function expectClose(actual, expected, tolerance = 1e-4, label = "", floor = 1e-2) {
  const [a, b] = [actual, expected].map((values) => Array.from(values).flat());
  expect(a.length, label).toBe(b.length);
  const size = b.reduce((most, value) => Math.max(most, Math.abs(value)), floor);
  const error = b.reduce((most, value, i) => Math.max(most, Math.abs(value - a[i])), 0);
  expect(error / size, label).toBeLessThanOrEqual(tolerance);
}

/** With beta1 at 0, Adam's first moment is the gradient itself; with lr at 0, no weight moves. */
export async function takeGradients(weights) {
  await weights.step({ lr: 0, beta1: 0, maxGradNorm: 0 });
  const folder = fresh();
  await weights.save(folder);
  const moments = Object.entries(tensorsIn(join(folder, "optimizer.safetensors"))).filter(([name]) =>
    name.startsWith("m."),
  );
  return Object.fromEntries(moments.map(([name, { values }]) => [name.slice(2), values]));
}

export function expectSameGradients(actual, expected, tolerance = 1e-4) {
  expect(Object.keys(expected).length).toBeGreaterThan(0);
  for (const [name, values] of Object.entries(expected)) {
    expectClose(actual[name], values.values instanceof Float32Array ? values.values : values, tolerance, name, 1e-3);
  }
}
