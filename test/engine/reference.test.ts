import { describe, expect, test } from "vitest";
import { testEngine } from "../support/engine.js";
import { fresh, json, ROOT, reference, tensorsIn } from "../support/files.js";
import { expectSameAsTrl } from "../support/grpo.js";
import { expectClose, expectSameGradients, KERNELS, takeGradients } from "../support/numeric.js";

const POLICY = { kind: "policy", low: 0.8, high: 1.25, entropy: 0.05, kl: 0.1, value: { weight: 0.5, clip: 0.9 } };

describe.each(KERNELS)("on %s ops", (kernels) => {
  describe.each(["llama", "llama3", "qwen2", "qwen3"])("%s agrees with transformers", (name) => {
    const { rows, logprobs, kind, loss, greedy } = json(reference(name, "expected.json"));

    test("in its log-probabilities, also after an export", async () => {
      const engine = await testEngine({ kernels });
      const weights = await engine.open(reference(name));
      expectClose(await weights.score(rows), logprobs, 1e-5);
      const copy = fresh();
      await weights.save(copy, "hf");
      expectClose(await (await engine.open(copy)).score(rows), logprobs, 1e-5);
    });

    test("in the loss and every gradient", async () => {
      const weights = await (await testEngine({ kernels })).open(reference(name), {
        trainable: true,
        valueHead: kind === "policy",
      });
      const stats = await weights.accumulate(rows, kind === "policy" ? POLICY : { kind });
      expect(stats.loss).toBeCloseTo(loss, 4);
      expectSameGradients(await takeGradients(weights), tensorsIn(reference(name, "gradients.safetensors")));
    });

    test("in what it generates", async () => {
      const weights = await (await testEngine({ kernels })).open(reference(name));
      const [sample] = await weights.sample([{ prompt: rows[0].tokens, seed: 0, maxTokens: 12 }], { temperature: 0 });
      expect(sample.tokens).toEqual(greedy);
    });
  });

  test("GRPO's loss and LoRA gradients agree with TRL's", async () => {
    // The adapter names its base by a path from here.
    process.chdir(ROOT);
    await expectSameAsTrl(await testEngine({ kernels }), reference("qwen3"), reference("grpo"), 1e-4);
  });
});
