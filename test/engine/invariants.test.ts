import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { InputError, MemoryError } from "../../src/common/errors.js";
import { range } from "../../src/common/numbers.js";
import { createRandom, randomInt, shuffled } from "../../src/common/random.js";
import { testEngine } from "../support/engine.js";
import { fresh, json, reference } from "../support/files.js";
import { expectClose, expectSameGradients, KERNELS, takeGradients } from "../support/numeric.js";

const MODEL = reference("qwen3");
const { rows: ROWS } = json(MODEL, "expected.json");
const POLICY = { kind: "policy", low: 0.8, high: 1.25, entropy: 0.05, kl: 0.1, value: { weight: 0.5, clip: 0.9 } };
const CROSS_ENTROPY = { kind: "cross-entropy" };
const tokens = (count, seed) => {
  const random = createRandom(seed);
  return range(count).map(() => 3 + randomInt(random, 250));
};
const rowOf = (prompt, sample, temperature) => ({
  tokens: [...prompt, ...sample.tokens],
  targets: range(sample.tokens.length, prompt.length),
  allowed: sample.allowed,
  temperature,
});

describe.each(KERNELS)("on %s ops", (kernels) => {
  test("the ratio is 1 at any temperature, top-k, top-p or constraint", async () => {
    const weights = await (await testEngine({ kernels, microBatchTokens: 16 })).open(MODEL, { trainable: true });
    const sampling = fc.record({
      temperature: fc.constantFrom(0.2, 1, 1.7),
      topK: fc.constantFrom(0, 2, 40),
      topP: fc.constantFrom(1, 0.9, 0.3),
    });
    const request = fc.record({
      // Prompts of one seed are prefixes of each other.
      prompt: fc.tuple(fc.integer({ min: 1, max: 40 }), fc.nat(1)).map(([count, seed]) => tokens(count, seed)),
      seed: fc.nat(),
      maxTokens: fc.integer({ min: 1, max: 6 }),
      choices: fc.constantFrom(undefined, undefined, [[5, 6], [5, 7, 8], [9]]),
    });
    await fc.assert(
      fc.asyncProperty(sampling, fc.array(request, { minLength: 1, maxLength: 8 }), async (options, requests) => {
        const samples = await weights.sample(requests, options);
        const rows = samples.map((sample, i) => {
          const ones = sample.tokens.map(() => 1);
          return {
            ...rowOf(requests[i].prompt, sample, options.temperature),
            logprobs: sample.logprobs,
            weights: ones,
            advantages: ones,
          };
        });
        expect((await weights.accumulate(rows, { kind: "policy", low: 0.8, high: 1.2 })).gap).toBeLessThan(2e-5);
      }),
    );
  });

  test("the gradient does not depend on micro-batches, sharing or row order", async () => {
    const gradientsOf = async (batches, options) => {
      const weights = await (await testEngine({ kernels, ...options })).open(MODEL, {
        trainable: true,
        valueHead: true,
      });
      for (const rows of batches) await weights.accumulate(rows, POLICY);
      return takeGradients(weights);
    };
    const alone = await gradientsOf(ROWS.map((row) => [row]));
    for (const microBatchTokens of [1, 20, 1000]) {
      expectSameGradients(
        await gradientsOf([shuffled(ROWS, createRandom(microBatchTokens))], { microBatchTokens }),
        alone,
      );
    }
  });

  test("nor on recomputing activations, or halving a batch that does not fit", async () => {
    const deep = {
      vocabulary: range(300).map((i) => `w${i}`),
      layers: 24,
      width: 16,
      heads: 2,
      mlp: 64,
      ropeBase: 100,
      context: 512,
    };
    const rows = range(8).map((i) => ({
      tokens: [7, ...tokens(99, i)],
      targets: range(99, 1),
      weights: range(99).map(() => 0.01),
    }));
    const gradientsWithin = async (memoryLimit) => {
      const weights = await (await testEngine({ kernels, memoryLimit })).open(deep, { trainable: true });
      await weights.accumulate(rows, CROSS_ENTROPY);
      return takeGradients(weights);
    };
    // Held for all layers, the activations of one row alone would take 3 MB beside the 1.7 MB of weights and optimiser.
    expectSameGradients(await gradientsWithin(4e6), await gradientsWithin(1e9));
    await expect(gradientsWithin(1.9e6)).rejects.toThrow(
      /A sequence of 100 tokens does not fit.*raise the setting memory/,
    );
  });
});

test("the output head, in chunks, gives what it gives for each row alone", async () => {
  const wide = {
    vocabulary: range(70_000).map((i) => `w${i}`),
    layers: 1,
    width: 4,
    heads: 1,
    mlp: 4,
    ropeBase: 100,
    context: 512,
  };
  const weights = await (await testEngine()).open(wide, { trainable: true });
  // A chunk holds 239 rows of these logits.
  const rows = range(3).map((i) => ({
    tokens: tokens(101, i),
    targets: range(100, 1),
    weights: range(100).map(() => 0.01),
  }));
  const alone = [];
  for (const row of rows) {
    await weights.accumulate([row], CROSS_ENTROPY);
    alone.push(...(await weights.score([row])));
  }
  const expected = await takeGradients(weights);
  await weights.accumulate(rows, CROSS_ENTROPY);
  expectSameGradients(await takeGradients(weights), expected);
  expectClose(await weights.score(rows), alone, 1e-6);
});

describe("sampling", () => {
  const prompt = tokens(5, 1);
  const many = (count, more) => range(count).map((seed) => ({ prompt, seed, maxTokens: 1, ...more }));

  test("draws each token as often as its probability says, among the likeliest only", async () => {
    const weights = await (await testEngine()).open(MODEL);
    const all = (
      await weights.score(range(284).map((token) => ({ tokens: [...prompt, token], targets: [5], temperature: 0.5 })))
    ).map(([logp], token) => ({ token, p: Math.exp(logp) }));
    const top = all.sort((a, b) => b.p - a.p).slice(0, 20);
    const mass = (some) => some.reduce((total, { p }) => total + p, 0);
    const kept = top.filter((_, i) => mass(top.slice(0, i)) < 0.7 * mass(top));
    const samples = await weights.sample(many(8000), { temperature: 0.5, topK: 20, topP: 0.7 });
    expect(kept.length).toBeGreaterThan(2);
    expect(samples[0].allowed).toEqual([kept.map(({ token }) => token).sort((a, b) => a - b)]);
    for (const { token, p } of kept) {
      expect(Math.abs(samples.filter(({ tokens }) => tokens[0] === token).length / 8000 - p / mass(kept))).toBeLessThan(
        0.02,
      );
    }
  });

  test("gives a request the same reply alone, in a batch, in waves and in a session", async () => {
    const requests = range(40).map((seed) => ({ prompt: tokens(10 + 3 * (seed % 20), seed % 7), seed, maxTokens: 9 }));
    const weights = await (await testEngine()).open(MODEL);
    const replies = async (from, some, options) => (await from.sample(some, options)).map((sample) => sample.tokens);
    const expected = await replies(weights, requests);
    const session = {};
    for (const options of [{}, { session }]) {
      for (const [i, request] of requests.entries()) {
        expect(await replies(weights, [request], options)).toEqual([expected[i]]);
      }
    }
    expect(await replies(await (await testEngine({ memoryLimit: 250e3 })).open(MODEL), requests)).toEqual(expected);
  });

  test("stops at every end token, and at the end of the context", async () => {
    const weights = await (await testEngine()).open(MODEL);
    const samples = await weights.sample(many(200, { maxTokens: 40 }), { temperature: 5 });
    expect(new Set(samples.filter(({ stop }) => stop === "end").map((sample) => sample.tokens.at(-1)))).toEqual(
      new Set([0, 2]),
    );
    expect(samples.some((sample) => sample.tokens.slice(0, -1).some((token) => token === 0 || token === 2))).toBe(
      false,
    );
    const [full] = await weights.sample([{ prompt: tokens(510, 1), seed: 1, maxTokens: 50, choices: [[5, 6, 7, 8]] }]);
    expect(full).toMatchObject({ tokens: [5, 6], stop: "length" });
  });

  test("never uses stale weights, and does use the adapter", async () => {
    const weights = await (await testEngine()).open(MODEL, { trainable: true, lora: { rank: 2 } });
    const [session, requests] = [{}, many(1, { maxTokens: 4 })];
    const [before] = await weights.sample(requests, { session });
    await weights.accumulate(ROWS, CROSS_ENTROPY);
    await weights.step({ lr: 0.1 });
    const [after] = await weights.sample(requests, { session });
    expect(after.logprobs).not.toEqual(before.logprobs);
    expectClose(await weights.score([rowOf(prompt, after, 1)]), after.logprobs, 1e-5);
  });
});

test.each([Number.NaN, Number.POSITIVE_INFINITY, 1e38])(
  "a loss or gradient that a weight of %s spoils never reaches the weights",
  async (weight) => {
    const weights = await (await testEngine()).open(MODEL, { trainable: true });
    const before = await weights.score(ROWS);
    await weights.accumulate([{ ...ROWS[0], weights: ROWS[0].weights.with(0, weight / 100) }], CROSS_ENTROPY);
    await expect(weights.step({ lr: 0.1 })).rejects.toThrow(/not finite, so the weights were left/);
    expect(await weights.score(ROWS)).toEqual(before);
    await weights.accumulate(ROWS, CROSS_ENTROPY);
    expect((await weights.step({ lr: 0.1 })).gradNorm).toBeGreaterThan(0);
  },
);

test("weights that overflowed are not saved", async () => {
  const weights = await (await testEngine()).open(MODEL, { trainable: true });
  await weights.accumulate(ROWS, CROSS_ENTROPY);
  await weights.step({ lr: 1e38, weightDecay: 1e38 });
  await expect(weights.save(fresh())).rejects.toThrow(/no longer finite/);
});

test("bad input is an error that names the cause", async () => {
  const engine = await testEngine();
  const [weights, frozen] = [await engine.open(MODEL, { trainable: true }), await engine.open(MODEL)];
  const request = { prompt: [5], seed: 1, maxTokens: 1 };
  const cases = [
    [weights.sample([{ ...request, prompt: [284] }]), /outside the vocabulary/],
    [weights.sample([{ ...request, prompt: [] }]), /no tokens/],
    [weights.sample([{ ...request, prompt: tokens(512, 1) }]), /context of 512/],
    [weights.sample([{ ...request, choices: [[-1]] }]), /outside the vocabulary/],
    [weights.sample([request], { temperature: Number.NaN }), /temperature/],
    [weights.score([{ tokens: [5, 1.5], targets: [1] }]), /outside the vocabulary/],
    [weights.score([{ tokens: [5, 6], targets: [0] }]), /rising positions/],
    [weights.score([{ tokens: [5, 6], targets: [1], allowed: [[7]] }]), /not among its allowed/],
    [weights.score(ROWS, "values"), /no value head/],
    [weights.accumulate([{ tokens: [5, 6], targets: [1], weights: [1] }], POLICY), /needs logprobs/],
    [weights.accumulate(ROWS, { kind: "dpo" }), /dpo is unknown/],
    [weights.step({ lr: -1 }), /lr must be/],
    [frozen.accumulate(ROWS, CROSS_ENTROPY), /frozen/],
  ];
  const errors = await Promise.all(cases.map(([call]) => call.catch((error) => error)));
  for (const [i, error] of errors.entries()) {
    expect(error).toBeInstanceOf(InputError);
    expect(error.message).toMatch(cases[i][1]);
  }
  await expect((await testEngine({ memoryLimit: 1000 })).open(MODEL)).rejects.toThrow(MemoryError);
});
