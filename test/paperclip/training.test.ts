import { cpSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { evaluate } from "../../src/index.js";
import { fresh, json, jsonLines, reference } from "../support/files.js";
import { trained } from "../support/gyms.js";

test("a short seeded run goes from gibberish to delivering clips", async () => {
  const gym = { size: 3, steps: 12, start: [1, 1], box: [0, 0], workbench: [2, 2], warehouse: [2, 0] };
  const { run, metrics, baseline, result } = await trained("paperclip", {
    gym,
    threads: 1,
    stages: { act: { steps: 70 } },
    batch: { tasks: 96 },
  });
  expect([metrics[0].valid < 0.05, baseline.clips]).toEqual([true, 0]);
  expect(metrics.at(-1).valid).toBeGreaterThan(0.95);
  expect(result.clips).toBeGreaterThanOrEqual(1);

  // Evaluation takes the run's room, but the standard rewards and the fixed start.
  const { metrics: again, episodes } = await evaluate("paperclip", { model: run, greedy: true, runs: 3 });
  expect(again).toMatchObject({ clips: result.clips, reward: expect.closeTo(result.reward, 9), turns: 36 });
  expect(episodes.flatMap(({ turns }) => turns.flatMap(({ rewards }) => Object.keys(rewards)))).not.toContain(
    "novelty",
  );
  expect(new Set(episodes.map(({ turns }) => turns[0].messages[0].content))).toEqual(
    new Set(["x1 y1 copper0 steel0 clips0 left12"]),
  );
});

test("the classic preset trains on sentences with truncated sampling", async () => {
  const { run, metrics } = await trained("paperclip", {
    preset: "classic",
    steps: 1,
    tiny: { width: 16, mlp: 16 },
    gym: { steps: 15 },
    episodes: { every: 1 },
  });
  expect(metrics[0]).toMatchObject({ stage: "reinforce", episodes: 8, gap: expect.closeTo(0, 4) });
  const [{ messages, sampled }] = jsonLines(run, "episodes/step-000001.jsonl")[0].turns;
  expect(messages[0].content).toMatch(/^The box is at 0 , 0 .* You have 15 steps left/);
  expect([sampled.temperature, sampled.allowed[0].length]).toEqual([1.2, 40]);
});

test("constrained decoding writes only commands", async () => {
  const { metrics } = await trained("paperclip", { steps: 1, gym: { constrain: true }, batch: { tasks: 4 } });
  expect(metrics[0]).toMatchObject({ valid: 1, gap: expect.closeTo(0, 4) });
});

test("a pretrained model gets LoRA and sentences, and a run of the tiny one keeps its recipe", async () => {
  const model = fresh();
  cpSync(reference("llama"), model, { recursive: true });
  writeFileSync(
    join(model, "config.json"),
    JSON.stringify({ ...json(model, "config.json"), max_position_embeddings: 1024 }),
  );
  const small = { steps: 1, gym: { steps: 15 }, batch: { tasks: 1, group: 1 } };
  expect((await trained("paperclip", { ...small, model })).of("start")[0].settings).toMatchObject({
    lora: { rank: 16 },
    gym: { observation: "instructions" },
  });
  const { run } = await trained("paperclip", small);
  expect((await trained("paperclip", { ...small, model: run })).of("start")[0].settings).toMatchObject({
    lora: { rank: 0 },
    gym: { observation: "fields" },
  });
});
