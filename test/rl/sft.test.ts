import { expect, test } from "vitest";
import { evaluate, loadModel, train } from "../../src/index.js";
import { demonstrationRows } from "../../src/rl/algorithms/sft.js";
import { testEngine } from "../support/engine.js";
import { fileWith, fresh, reference } from "../support/files.js";
import { opposites, trained } from "../support/gyms.js";

const MODEL = reference("qwen2");
const lines = (...rows) => fileWith("talks.jsonl", rows.map((row) => JSON.stringify(row)).join("\n"));
const said = (...texts) => texts.map((content, i) => ({ role: i % 2 ? "assistant" : "user", content }));

test("only the replies carry loss, each with its end token, in one row", async () => {
  const weights = await (await testEngine()).open(MODEL);
  const { decode, render } = weights.tokenizer;
  const messages = said("a?", "yes", "b?", "no");
  const rows = demonstrationRows(
    {
      messages,
      replies: [
        { at: 1, closed: true },
        { at: 3, closed: true },
      ],
    },
    weights,
    {},
  );
  expect(rows.map(({ tokens }) => `${decode(tokens)}\n`)).toEqual([render(messages, { generate: false })]);
  expect(decode(rows[0].targets.map((at) => rows[0].tokens[at]))).toBe("yes<|end|>no<|end|>");
});

test("conversations in a file are learned, stopping included", async () => {
  const data = lines({ messages: said("a", "yes") }, { prompt: "b", completion: "no" });
  const { run } = await trained("sft", {
    model: MODEL,
    data,
    steps: 150,
    threads: 1,
    lora: { rank: 0 },
    batch: { tasks: 2 },
    optimizer: { lr: 0.02 },
    checkpoint: { every: 150 },
  });
  const model = await loadModel(run);
  expect(await model.sample("a", { temperature: 0 })).toMatchObject({ text: "yes", stop: "end" });
  expect(await model.sample("b", { temperature: 0 })).toMatchObject({ text: "no", stop: "end" });
  await model.dispose();
});

test.each([
  [{ messages: said("a") }, /line 2: there is no reply/],
  [{ text: "a" }, /line 2: a conversation needs messages.*has text/],
  [{ messages: [{ role: "robot", content: "a" }] }, /line 2: messages.0.role is "robot"/],
  [{ prompt: "a", completion: "" }, /line 2: completion is empty/],
  [{ prompt: "x".repeat(600), completion: "a" }, /line 2: The conversation reaches \d+ tokens.*512/],
])("a bad conversation is named by its line: %#", async (row, message) => {
  await expect(
    train("sft", { model: MODEL, data: lines({ prompt: "a", completion: "b" }, row), out: fresh() }),
  ).rejects.toThrow(message);
});

test("a model learns from another's successes, live or stored, but never from evaluation tasks", async () => {
  const gym = opposites();
  const { run: teacher } = await trained(gym, { steps: 40, batch: { tasks: 6, group: 16 }, loss: { entropy: 0.05 } });
  const [gathered, tested] = [fresh(), fresh()];
  await evaluate(gym, { model: teacher, runs: 5, eval: { split: "train" }, out: gathered });
  await evaluate(gym, { model: teacher, runs: 5, out: tested });
  for (const sft of [{ teacher }, { data: gathered }]) {
    // Another vocabulary, so that no token id carries over.
    const student = opposites({ vocabulary: () => ["other words", ...gym.vocabulary().reverse()] });
    const { metrics } = await trained(student, {
      seed: 2,
      stages: [
        { name: "warm", steps: 30, algo: "sft", sft },
        { name: "refine", steps: 1 },
      ],
      steps: 31,
    });
    expect(metrics.at(-1)).toMatchObject({ stage: "refine", success: expect.toSatisfy((share) => share > 0.8) });
  }
  await expect(train(gym, { algo: "sft", sft: { data: tested }, out: fresh() })).rejects.toThrow(
    /all of evaluation tasks/,
  );
});
