import { expect, test, vi } from "vitest";
import { range } from "../../src/common/numbers.js";
import { createThreadChooser } from "../../src/tensor/threads.js";
import { testEngine } from "../support/engine.js";
import { KERNELS, takeGradients } from "../support/numeric.js";

// Every graph gets all its threads, whatever the cores and the load of this machine.
vi.mock("node:os", async (original) => ({ ...(await original()), availableParallelism: () => 8 }));
vi.spyOn(process, "cpuUsage").mockReturnValue({ user: 1e12, system: 0 });

test("threads follow the work, give way on a busy machine, and come back", () => {
  const chooser = createThreadChooser(4);
  chooser.report(4, 1, 3.9);
  expect([1e6, 5e7, 1e12].map(chooser.choose)).toEqual([1, 2, 4]);
  chooser.report(4, 1, 2.5);
  chooser.report(2, 10, 20);
  expect(chooser.choose(1e12)).toBe(2);
  chooser.report(2, 10, 20);
  expect(chooser.choose(1e12)).toBe(4);
});

test.each(KERNELS)("on %s ops, the number of threads changes no bit of a gradient or a sample", async (kernels) => {
  const model = {
    vocabulary: range(700).map((i) => `w${i}`),
    layers: 1,
    width: 200,
    heads: 4,
    mlp: 900,
    ropeBase: 100,
    context: 256,
  };
  const rows = [140, 9, 33].map((length) => ({
    tokens: range(length + 1, length),
    targets: range(length, 1),
    weights: range(length).map(() => 0.01),
  }));
  const requests = rows.map(({ tokens }) => ({ prompt: tokens, seed: 1, maxTokens: 2 }));
  const results = [];
  for (const threads of [1, 2, 3]) {
    const weights = await (await testEngine({ kernels, threads })).open(model, { trainable: true });
    await weights.accumulate(rows, { kind: "cross-entropy" });
    const gradients = Object.values(await takeGradients(weights)).map((values) =>
      Buffer.from(values.buffer).toString("base64"),
    );
    results.push(JSON.stringify([gradients, await weights.sample(requests)]));
  }
  expect(new Set(results).size).toBe(1);
});
