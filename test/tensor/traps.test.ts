/** ggml's ways of being silently wrong, and of ending the process. */
import { afterAll, describe, expect, test, vi } from "vitest";
import { MemoryError } from "../../src/common/errors.js";
import { range } from "../../src/common/numbers.js";
import { backward, watch } from "../../src/tensor/autograd.js";
import { openDevice } from "../../src/tensor/device.js";
import { causalAttention } from "../../src/tensor/ops/attention.js";
import { add, mul, scale } from "../../src/tensor/ops/elementwise.js";
import { matmul } from "../../src/tensor/ops/matmul.js";
import { rmsNorm } from "../../src/tensor/ops/norm.js";
import {
  broadcast,
  concat,
  gather,
  part,
  permute,
  reshape,
  scatter,
  sumAll,
  writeRows,
} from "../../src/tensor/ops/shape.js";
import { MASKED, softmax, softmaxStats } from "../../src/tensor/ops/softmax.js";
import { constant, ShapeError } from "../../src/tensor/tensor.js";
import { fresh } from "../support/files.js";
import { expectClose, KERNELS } from "../support/numeric.js";

describe.each(KERNELS)("%s", async (kernels) => {
  const device = await openDevice({ kernels, memoryLimit: 200e6 });
  afterAll(() => device.dispose());
  const filled = (value, ...shape) =>
    constant(device, new Float32Array(shape.reduce((a, b) => a * b)).fill(value), shape);
  const run = async (...outputs) => (await device.run(outputs)).map((values) => [...values]);

  test("the gradient of softmax is right when its result could be overwritten", async () => {
    const x = watch(constant(device, [0, Math.log(3)]));
    // The result is not asked for, and the seed is, so the allocator may reuse only the result.
    const seed = scale(constant(device, [1, 0]), 2);
    const [gradient] = await run(backward(softmax(x), seed).get(x), seed);
    expectClose(gradient, [0.375, -0.375]);
  });

  test("a graph with the node count and sizes of the last one gets a plan of its own", async () => {
    for (const reuse of [false, true, false, true]) {
      const first = scale(constant(device, [1, 2]), 2);
      const second = scale(first, 3);
      expect(await run(add(second, reuse ? first : second))).toEqual([reuse ? [8, 16] : [12, 24]]);
    }
  });

  test("inputs, results and views of them survive later ops", async () => {
    const input = constant(device, [1, 2]);
    const middle = scale(input, 2);
    const view = reshape(scale(middle, 5), [2, 1]);
    expect(await run(input, middle, view, scale(scale(view, 3), 2))).toEqual([
      [1, 2],
      [2, 4],
      [10, 20],
      [60, 120],
    ]);
  });

  test("computes that overlap are queued, on the threads of the pool too", async () => {
    const results = await Promise.all(
      range(4).map((i) => run(sumAll(matmul(filled(i, 1024, 1024), filled(2 ** -20, 1024, 1024))))),
    );
    expect(results).toEqual([[[0]], [[1024]], [[2048]], [[3072]]]);
  });

  test("the attention kernel fits the stack of an asynchronous call", async () => {
    const x = filled(1, 1024, 1, 256);
    expectClose(
      (await run(sumAll(causalAttention(device, [{ queries: 1024, keys: range(1024) }], 1024)(x, x, x))))[0],
      [1024 * 256],
    );
  });

  test("a very unlikely token and a fully masked row stay finite", async () => {
    const [stats] = await run(softmaxStats(constant(device, [0, -200, MASKED, MASKED], [2, 2])));
    expect(stats.every(Number.isFinite)).toBe(true);
    expect(-200 - stats[0]).toBeCloseTo(-200);
  });

  test("a transposed operand and strided rows are copied, not passed on", async () => {
    const turned = permute(constant(device, [3, 0, 4, 5], [2, 2]), [1, 0]);
    expect(await run(matmul(turned, filled(1, 2, 1)))).toEqual([[7, 5]]);
    expectClose((await run(rmsNorm(turned, filled(Math.SQRT1_2, 2), 0)))[0], [0.6, 0.8, 0, 1]);
  });

  test("a constant that the graph does not use is never set", async () => {
    const [x, unused] = [watch(filled(2, 3)), filled(1, 3)];
    backward(mul(x, x), unused);
    expect(await run(mul(x, x))).toEqual([[4, 4, 4]]);
  });

  test("a graph of any length gets room", async () => {
    expect(await run(range(20_000).reduce((x) => scale(x, 1, 1), filled(0, 1)))).toEqual([[20_000]]);
  });

  test.each([
    ["a NaN dimension", () => broadcast(filled(1, 1), [Number.NaN])],
    ["a fractional dimension", () => reshape(filled(1, 3), [1.5, 2])],
    ["an empty tensor", () => constant(device, [])],
    ["five dimensions", () => filled(1, 1, 1, 1, 1, 1)],
    ["too many values", () => broadcast(filled(1, 1), [2 ** 16, 2 ** 16])],
    ["a product of unequal depths", () => matmul(filled(1, 2, 3), filled(1, 4, 2))],
    ["a sum of unequal shapes", () => add(filled(1, 4), filled(1, 2))],
    ["a row past the end", () => gather(filled(1, 2, 2), [2])],
    ["a negative row", () => scatter(filled(1, 1, 2), [-1], 2)],
    ["a fractional row", () => gather(filled(1, 2, 2), [0.5])],
    ["a view past the end", () => part(filled(1, 4), 3, [2])],
    ["unequal parts", () => concat([filled(1, 1, 2), filled(1, 1, 3)])],
    ["a repeated axis", () => permute(filled(1, 2, 2), [0, 0])],
    ["a write to a constant", () => writeRows(filled(1, 2, 2), [0], filled(1, 1, 2))],
    ["a negative epsilon", () => rmsNorm(filled(1, 2), filled(1, 2), -1)],
    [
      "a key past the end",
      () => causalAttention(device, [{ queries: 1, keys: [1] }], 1)(...range(3).map(() => filled(1, 1, 1, 2))),
    ],
  ])("%s is refused before it reaches ggml", (_, build) => expect(build).toThrow(ShapeError));

  test("work that does not fit is refused, and the device goes on", async () => {
    expect(() => device.store(new Map([["x", [2 ** 15, 2 ** 15]]]), { purpose: "a test" })).toThrow(
      /Not enough memory for a test: it needs 4.3 GB/,
    );
    await expect(run(sumAll(broadcast(filled(1, 1), [2 ** 15, 2 ** 15])))).rejects.toThrow(MemoryError);
    expect(await run(filled(1, 1))).toEqual([[1]]);
  });

  test("a disposed store is an error, not a dangling pointer", async () => {
    const store = device.store(new Map([["x", [2]]]), { purpose: "a test" });
    const doubled = scale(store.get("x"), 2);
    store.dispose();
    await expect(run(doubled)).rejects.toThrow(/disposed/);
  });
});

test("without a compiler the stock ops run, and the device says why", async () => {
  vi.stubEnv("CC", fresh("no-compiler"));
  const device = await openDevice();
  expect(device.kernelProblem).toMatch(/no C compiler/);
  expect([...(await device.run([matmul(constant(device, [2], [1, 1]), constant(device, [3], [1, 1]))]))[0]]).toEqual([
    6,
  ]);
  await expect(openDevice({ kernels: "tuned" })).rejects.toThrow(/no tuned kernels/);
  await device.dispose();
  vi.unstubAllEnvs();
});
