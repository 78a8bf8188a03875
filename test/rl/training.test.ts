import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { z } from "zod";
import { range } from "../../src/common/numbers.js";
import {
  compare,
  defineGym,
  evaluate,
  InputError,
  loadModel,
  resume,
  singleTurn,
  train,
  world,
} from "../../src/index.js";
import { openModels } from "../../src/rl/models.js";
import { settingsAt, settingsSchema } from "../../src/rl/settings.js";
import { planStages, resolveSettings } from "../../src/rl/stages.js";
import { update } from "../../src/rl/update.js";
import { testEngine } from "../support/engine.js";
import { fileWith, fresh, json, reference } from "../support/files.js";
import { checkpointOf, fingerprint, history, OPPOSITES, opposites, trained } from "../support/gyms.js";

test.each(["reinforce", "ppo", "grpo"])("%s learns from random weights", async (algo) => {
  const { run, metrics } = await trained(opposites(), {
    algo,
    steps: 40,
    batch: { tasks: 6, group: 16 },
    loss: { entropy: 0.05 },
  });
  expect(metrics[0].success).toBeLessThan(0.3);
  expect(metrics.at(-1).success).toBeGreaterThan(0.9);
  expect(metrics.every(({ gap }) => gap !== null && gap < 1e-5)).toBe(true);
  const model = await loadModel(run);
  for (const [word, opposite] of Object.entries(OPPOSITES)) {
    expect((await model.sample(word, { temperature: 0 })).text).toBe(opposite);
  }
  await model.dispose();
});

test("PPO carries a late reward back to the turn that earned it", async () => {
  const doors = world({
    tasks: { train: [{ id: "train" }], eval: [{ id: "eval" }] },
    vocabulary: () => ["doors hall left right"],
    maxTurns: 3,
    history: false,
    start: () => ({ scene: [], observation: "doors" }),
    step: (said, action) => (said.push(action) < 3 ? { observation: "hall" } : { success: said[0] === "right" }),
    recipe: opposites().recipe,
  });
  const { metrics, result } = await trained(doors, { algo: "ppo", steps: 25, batch: { tasks: 48 } });
  expect([metrics[0].success < 0.4, metrics.at(-1).success > 0.9, result.success]).toEqual([true, true, 1]);
});

describe("a pretrained model", () => {
  const shortReplies = singleTurn({ tasks: { train: ["a", "b"], eval: ["c"] }, reward: (reply) => -reply.length });
  const options = {
    model: reference("qwen3"),
    threads: 1,
    steps: 4,
    batch: { tasks: 2, group: 4 },
    sampling: { maxTokens: 6, topK: 30, temperature: 0.8 },
    optimizer: { lr: 0.01 },
  };

  test.each([
    [
      "LoRA, PPO and a KL penalty",
      { algo: "ppo", loss: { kl: 0.1 } },
      ["actor/adapter_model.safetensors", "critic/adapter_model.safetensors", "critic/value_head.safetensors"],
    ],
    ["all weights, GRPO and a KL penalty", { lora: { rank: 0 }, loss: { kl: 0.1 } }, ["actor/model.safetensors"]],
  ])("trains with %s, and a stopped run resumes to the same weights", async (_, more, files) => {
    const whole = await trained(shortReplies, { ...options, ...more });
    expect(whole.metrics[0].kl).toBeLessThan(1e-6);
    expect(whole.metrics[3].kl).toBeGreaterThan(1e-4);
    expect(Object.keys(fingerprint(whole.run, 4).files)).toEqual(expect.arrayContaining(files));
    const stop = new AbortController();
    const half = await trained(shortReplies, {
      ...options,
      ...more,
      signal: stop.signal,
      onEvent: ({ type, step }) => type === "step" && step === 2 && stop.abort(),
    });
    expect(half).toMatchObject({ status: "stopped", step: 2 });
    await expect(resume(half.run)).rejects.toThrow(/resume\(run, { gym }\)/);
    expect(await resume(half.run, { gym: shortReplies })).toMatchObject({
      status: "done",
      step: 4,
      result: whole.result,
    });
    expect(fingerprint(half.run, 4)).toEqual(fingerprint(whole.run, 4));
    expect(history(half.run)).toEqual(history(whole.run));
  });

  test("goes on from a run's adapter, which is then the reference", async () => {
    const first = await trained(shortReplies, options);
    const second = await trained(shortReplies, { ...options, model: first.run, loss: { kl: 0.1 } });
    expect(second.baseline).toEqual(first.result);
    expect(second.metrics[0].kl).toBeLessThan(1e-6);
    expect(json(checkpointOf(second.run, 4, "actor/adapter_config.json")).base_model_name_or_path).toBe(options.model);
  });
});

describe("a run that cannot learn says so", () => {
  test("when no group carries a signal", async () => {
    const { warnings, metrics } = await trained(opposites({ reward: () => 0.35 }));
    expect(warnings).toEqual([expect.stringMatching(/no group carried a signal.*batch\.group/)]);
    expect(metrics[0]).toMatchObject({ flatGroups: 8, loss: null });
  });

  test("when the policy has collapsed", async () => {
    const { warnings } = await trained(opposites({ reward: (reply) => Number(reply === "no") }), {
      steps: 30,
      optimizer: { lr: 0.05 },
    });
    expect(warnings).toContainEqual(expect.stringMatching(/collapsed to one reply, "no".*loss\.entropy/));
  });

  test("when the sampler and the trainer disagree", async () => {
    const actor = await (await testEngine()).open(reference("llama"), { trainable: true });
    const { rows } = json(reference("llama", "expected.json"));
    const before = await actor.score(rows);
    await expect(
      update(
        { rows, loss: { kind: "policy", low: 0.8, high: 1.2 } },
        { actor },
        settingsAt(settingsSchema.parse({}), 1, 1),
        1,
      ),
    ).rejects.toThrow(/disagree.*guard\.maxGap/);
    expect(await actor.score(rows)).toEqual(before);
  });

  test("when the gradient is not finite, and keeps the steps before", async () => {
    let calls = 0;
    const out = fresh();
    const gym = opposites({ reward: () => (++calls > 131 ? 1e30 : 1) * (calls % 2) });
    await expect(train(gym, { out, advantage: { normalize: false }, checkpoint: { every: 1 } })).rejects.toThrow(
      /not finite/,
    );
    expect(json(out, "run.json")).toMatchObject({ status: "failed", step: 2 });
    expect(history(out).length).toBe(2);
  });

  test("when the engine lacks what it needs, before it starts", async () => {
    const engine = { capabilities: { allowedTokens: false, valueHead: false } };
    for (const [given, message] of [
      [{ sampling: { topP: 0.9 } }, /truncated sampling/],
      [{ algo: "ppo" }, /no value head/],
    ]) {
      const settings = resolveSettings(opposites(), [given]);
      await expect(openModels(engine, opposites(), settings, planStages(opposites(), settings), {})).rejects.toThrow(
        message,
      );
    }
  });
});

describe("stages and settings", () => {
  const staged = defineGym({
    ...opposites(),
    options: z.object({ pay: z.number().default(1) }),
    state: { initial: 0, update: (count, episodes) => count + episodes.length },
    async play({ prompt }, policy, { options, state }) {
      await policy.act(prompt);
      return { reward: options.pay, metrics: { seen: state } };
    },
    recipe: {
      ...opposites().recipe,
      steps: undefined,
      stages: [
        { name: "first", steps: 1, gym: { pay: 5 } },
        { name: "second", steps: 3, algo: "ppo", gym: { pay: 6 } },
      ],
    },
  });

  test("steps count across stages, and a total scales them", async () => {
    const { metrics, of, warnings } = await trained(staged, {
      steps: 8,
      gym: { pay: 2 },
      stages: { second: { gym: { pay: 7 } } },
    });
    expect(metrics.map(({ step, stage, reward }) => [step, stage, reward])).toEqual(
      range(8, 1).map((step) => [step, ...(step <= 2 ? ["first", 5] : ["second", 7])]),
    );
    expect(metrics.map(({ seen }) => seen).slice(0, 4)).toEqual([0, 64, 128, 136]);
    expect(of("stage")[1]).toMatchObject({ from: 3, to: 8, overrides: { algo: "ppo", "gym.pay": 7 } });
    expect(warnings[0]).toMatch(/gym\.pay has no effect.*stages\.second\.gym\.pay/);
  });

  test.each([
    [{ checkpoint: { evry: 1 } }, "checkpoint.evry is unknown. Did you mean checkpoint.every?"],
    [{ lr: 1 }, "lr is unknown. Did you mean optimizer.lr?"],
    [{ optimiser: { lr: 1 } }, "optimiser.lr is unknown. Did you mean optimizer.lr?"],
    [{ gym: { pai: 1 } }, "gym.pai is unknown. Did you mean gym.pay?"],
    [{ stages: { frist: { steps: 1 } } }, "no stage frist. Did you mean first?"],
    [{ stages: { first: { seed: 1 } } }, "seed holds for the whole run"],
    [{ optimizer: { lr: "fast" } }, 'optimizer.lr is "fast": expected a number'],
    [{ sampling: { temperature: 0 } }, "never explores"],
    [{ batch: { group: 1 } }, "batch.group to 2 or more"],
    [{ tiny: { width: 15 } }, "tiny.width (15)"],
    [{ sft: { teacher: "self" } }, "nothing would learn from it"],
    [{ preset: "quick" }, "no preset quick"],
    [{ device: "cuda" }, "CPU only"],
  ])("%j is refused, and leaves no folder", async (given, message) => {
    const out = fresh();
    const error = await train(staged, { ...given, out }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(InputError);
    expect(error.message).toContain(message);
    expect(existsSync(out)).toBe(false);
  });

  test("compare groups seeds, and names the settings that differ", async () => {
    const runs = [];
    for (const given of [{ seed: 1 }, { seed: 2, checkpoint: { every: 1 } }, { gym: { pay: 4 } }]) {
      runs.push((await trained(staged, given)).run);
    }
    expect(compare(runs).experiments).toMatchObject([
      { settings: { "gym.pay": 1 }, metric: "reward", mean: 1, deviation: 0, runs: [{ seed: 1 }, { seed: 2 }] },
      { settings: { "gym.pay": 4 }, mean: 4, deviation: null },
    ]);
  });
});

test("a row that lacks a field of the prompt is named by its line, but an optional field may be absent", async () => {
  const data = fileWith("tasks.jsonl", '{"word": "up"}\n{"wrod": "hot"}');
  const gym = opposites({ prompt: ({ word, hint }) => `${word} ${hint ?? ""}` });
  await expect(train(gym, { data, out: fresh() })).rejects.toThrow(
    /line 2: The prompt uses the field word, and this row has only wrod/,
  );
});

describe("evaluation tasks stay out of training", () => {
  const tasksIn = (events) => new Set(events.flatMap(({ episodes }) => episodes.map(({ task }) => task)));
  const rows = range(30).map((i) => JSON.stringify({ prompt: "hot", n: i }));

  test("a task in both lists is refused", async () => {
    await expect(
      train(opposites({ tasks: { train: [{ prompt: "up", n: 1 }], eval: [{ n: 1, prompt: "up" }] } }), {
        out: fresh(),
      }),
    ).rejects.toThrow(/both for training and for evaluation/);
  });

  test("generated tasks avoid those held out", async () => {
    const { of } = await trained(
      opposites({ tasks: { train: (random) => ({ prompt: "up", n: Math.floor(6 * random()) }), eval: 4 } }),
    );
    expect([tasksIn(of("eval")).size, tasksIn(of("step")).size, tasksIn([...of("eval"), ...of("step")]).size]).toEqual([
      4, 2, 6,
    ]);
  });

  test("a data file gives up a tenth, which a later evaluation of the run takes too", async () => {
    const data = fileWith("tasks.jsonl", rows.join("\n"));
    const { run, of } = await trained(opposites(), { data, steps: 4 });
    expect([tasksIn(of("eval")).size, tasksIn(of("step")).size, tasksIn([...of("eval"), ...of("step")]).size]).toEqual([
      3, 27, 30,
    ]);
    for (const more of [{}, { data: fileWith("renamed.jsonl", rows.join("\n")) }]) {
      expect(tasksIn([await evaluate(opposites(), { model: run, ...more })])).toEqual(tasksIn(of("eval")));
    }
    expect(
      (await evaluate(opposites(), { model: run, data: fileWith("new.csv", "prompt\nup\nyes\n") })).episodes.length,
    ).toBe(2);
  });
});
