import { readdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { engineChat } from "../../src/chat/engine-chat.js";
import { range } from "../../src/common/numbers.js";
import { defineGym, evaluate, resume, singleTurn, train, world } from "../../src/index.js";
import { grouped, rollOut } from "../../src/rl/rollout.js";
import { rowsOf } from "../../src/rl/rows.js";
import { settingsSchema } from "../../src/rl/settings.js";
import { testEngine } from "../support/engine.js";
import { fresh, json, jsonLines, reference } from "../support/files.js";
import { opposites, trained } from "../support/gyms.js";
import { expectClose } from "../support/numeric.js";

const MODEL = reference("qwen3");
const talk = (play, tasks = [{}]) => defineGym({ name: "talk", tasks: { eval: tasks }, play });
const played = async (gym, options = {}) =>
  (await evaluate(gym, { model: MODEL, threads: 1, sampling: { maxTokens: 8 }, ...options })).episodes;

test("calls are answered in whole batches, whatever the timing", async () => {
  const chat = engineChat(await (await testEngine()).open(MODEL), { maxTokens: 4 });
  const roll = async (delay) => {
    const batches = [];
    const gym = talk(async ({ turns }, policy) => {
      for (let i = 0; i < turns; i++) await sleep(delay(turns)).then(() => policy.act(`turn ${i}`));
      return 0;
    });
    const counting = { reply: (requests, options) => batches.push(requests.length) && chat.reply(requests, options) };
    const plays = grouped(
      [1, 2, 3].map((turns) => ({ id: String(turns), task: { turns } })),
      2,
      1,
    );
    return {
      batches,
      episodes: await rollOut(plays, { gym, policy: counting, settings: settingsSchema.parse({}), split: "train" }),
    };
  };
  const prompt = await roll(() => 0);
  expect(prompt.batches).toEqual([6, 4, 2]);
  expect(await roll((turns) => 30 / turns)).toEqual(prompt);
});

describe("a conversation", () => {
  const chatty = world({
    tasks: { eval: [{}] },
    maxTurns: 3,
    start: () => ({ scene: 0, observation: "yes?" }),
    step: () => ({ reward: 1, observation: "no" }),
  });

  test("keeps its sampled ids, and is one row whose probabilities are those sampled", async () => {
    const weights = await (await testEngine()).open(MODEL);
    const { encode, decode } = weights.tokenizer;
    const episodes = await played(chatty, { runs: 40, sampling: { maxTokens: 8, temperature: 3 } });
    const turns = episodes.flatMap((episode) => episode.turns);
    // Random bytes do not survive being decoded and encoded again.
    expect(turns.some(({ reply, sampled }) => encode(reply).join() !== sampled.tokens.join())).toBe(true);
    expect(new Set(turns.map(({ stop }) => stop)).size).toBe(2);
    for (const episode of episodes) {
      const [row, ...more] = rowsOf(episode);
      expect(more).toEqual([]);
      expectClose(await weights.score([row]), row.logprobs, 1e-5);
      const [first, second] = episode.turns;
      expect(decode(second.sampled.prompt)).toBe(
        `${first.stop === "end" ? "" : "<|end|>"}\n<|start|>user\nno<|end|>\n<|start|>assistant\n`,
      );
      expect(episode).toMatchObject({ stop: "cutoff", outcome: "scored" });
      expect(episode.next.slice(0, row.tokens.length)).toEqual(row.tokens);
    }
  });

  test("keeps thinking that the template would drop, and starts afresh when its past is changed", async () => {
    const [episode] = await played(
      talk(async (_, policy) => {
        const messages = [{ role: "user", content: "yes?" }];
        messages.push((await policy.act(messages, { choices: ["<think>no</think>yes"] })).message, {
          role: "user",
          content: "no",
        });
        messages.push((await policy.act(messages)).message, { role: "user", content: "no" });
        messages[0].content = "changed";
        await policy.act(messages);
        return 0;
      }),
    );
    const { decode } = (await (await testEngine()).open(MODEL)).tokenizer;
    expect(rowsOf(episode).map(({ tokens }) => decode(tokens).includes("<think>"))).toEqual([true, false]);
    expect(episode.turns[0].messages).toEqual([{ role: "user", content: "yes?" }]);
  });

  test("is finished, not bootstrapped, once it is graded", async () => {
    const [episode] = await played(
      talk(async (_, policy) => policy.act("yes").then(() => ({ reward: 1, next: "no" }))),
    );
    expect([episode.stop, episode.next]).toEqual(["done", undefined]);
  });

  test("can be constrained to choices of which one begins another", async () => {
    const choices = ["yes", "yes no", "the answer"];
    const episodes = await played(singleTurn({ tasks: { eval: ["?"] }, choices, reward: () => 0 }), {
      runs: 60,
      sampling: { temperature: 5, maxTokens: 1 },
    });
    expect(new Set(episodes.map(({ turns }) => turns[0].reply))).toEqual(new Set(choices));
  });
});

describe("a prompt beyond the context", () => {
  test.each([600, 1e6])("of %d characters is reported, not cut", async (length) => {
    const [long, short] = await played(singleTurn({ tasks: { eval: ["x".repeat(length), "x"] }, reward: () => 1 }));
    expect(long).toMatchObject({
      outcome: "unscored",
      stop: "context",
      turns: [],
      cause: { message: expect.stringMatching(/context.* 512/) },
    });
    expect(short.outcome).toBe("scored");
  });

  test("is a failure if the policy's own turns led there", async () => {
    const [episode] = await played(
      world({
        tasks: { eval: [{}] },
        maxTurns: 99,
        start: () => ({ observation: "x" }),
        step: () => ({ reward: -1, observation: "x".repeat(200) }),
      }),
    );
    expect(episode).toMatchObject({ outcome: "failure", stop: "context" });
  });
});

test("a gym's judge is the model before training, also when the run is evaluated later", async () => {
  const verdicts = new Set();
  const gym = singleTurn({
    tasks: { train: ["a"], eval: ["b"] },
    async reward(reply, _task, { judge }) {
      verdicts.add(
        (await Promise.all([judge("Is it good?", { maxTokens: 9 }), judge("Yes?", { choices: ["yes", "no"] })])).join(),
      );
      return reply.length;
    },
  });
  const { run, of } = await trained(gym, {
    model: MODEL,
    steps: 3,
    batch: { tasks: 1 },
    sampling: { maxTokens: 4 },
    optimizer: { lr: 0.3 },
  });
  await evaluate(gym, { model: run });
  expect([...verdicts]).toEqual([expect.stringMatching(/,(yes|no)$/)]);
  expect(of("step")[0].episodes.map(({ turns }) => turns.length)).toEqual(range(8).map(() => 1));
  await evaluate(gym, { model: run, judge: run });
  expect(verdicts.size).toBe(2);
});

test("a policy cannot escape its score by never finishing", async () => {
  const endless = talk(async (_, policy) => {
    for (;;) (await policy.act("yes?")).reward(-1);
  });
  const { metrics } = await evaluate(endless, { model: MODEL, sampling: { maxTokens: 1 }, rollout: { maxTurns: 3 } });
  expect(metrics).toMatchObject({ unscored: 0, reward: -3 });
});

describe("a broken reward", () => {
  const spin = () => {
    for (;;);
  };
  test.each([
    [
      "throws",
      function myReward() {
        throw new Error("no such answer");
      },
      /no such answer/,
      /myReward.*rollout\.test\.ts/,
    ],
    ["rejects", () => Promise.reject("plain text"), /plain text/, /gyms\.ts/],
    ["returns NaN", () => Number.NaN, /reward is NaN/, /gyms\.ts/],
    ["returns an infinite part", () => ({ reward: { brief: 1 / 0 } }), /reward brief is Infinity/, /gyms\.ts/],
    ["returns text", () => "1", /reward is '1'/, /gyms\.ts/],
    ["returns null", () => null, /reward is null/, /gyms\.ts/],
    ["returns nothing", () => undefined, /gave no reward/, /gyms\.ts/],
    ["returns parts in the wrong place", () => ({ brief: 1 }), /go under reward/, /gyms\.ts/],
    ["never settles", () => new Promise(() => {}), /more than 0.2 s/, /gyms\.ts/],
    ["loops for ever", spin, /more than 0.2 s/, /gyms\.ts/],
  ])("that %s leaves its episode unscored, with the stack in the run", async (_, broken, message, stack) => {
    const gym = opposites({ reward: (_reply, { id }) => (id === "train-up" ? broken() : 1) });
    const { run, metrics, warnings } = await trained(gym, {
      steps: 1,
      batch: { tasks: 3, group: 2 },
      rollout: { timeout: 0.2 },
      episodes: { keep: 0 },
    });
    expect(metrics[0]).toMatchObject({ episodes: 6, unscored: 2, reward: 1 });
    expect(warnings[0]).toMatch(/2 of 6 episodes are unscored. Task train-up/);
    const kept = jsonLines(run, "episodes/step-000001.jsonl");
    expect(kept).toMatchObject(
      range(2).map(() => ({
        outcome: "unscored",
        cause: { message: expect.stringMatching(message), stack: expect.stringMatching(stack) },
      })),
    );
  });

  test("stops the run past the set share, which can go on once it is mended", async () => {
    let calls = 0;
    const gym = opposites({ reward: () => (++calls > 67 ? Number.NaN : calls % 2) });
    const out = fresh();
    await expect(train(gym, { out })).rejects.toThrow(/64 of 64 episodes are unscored.*NaN.*guard\.maxUnscored/);
    expect(json(out, "run.json")).toMatchObject({ status: "failed", step: 1 });
    expect(await resume(out, { gym: opposites() })).toMatchObject({ status: "done", step: 3 });
  });

  test("that hangs has its signal aborted", async () => {
    let signal = new AbortController().signal;
    await played(
      talk(
        (_task, _policy, context) =>
          new Promise(() => {
            ({ signal } = context);
          }),
      ),
      { rollout: { timeout: 0.1 } },
    );
    expect(signal.aborted).toBe(true);
  });
});

test("a stopped evaluation resumes with the episodes that are missing", async () => {
  let calls = 0;
  const gym = singleTurn({ tasks: { eval: ["a", "b", "c"] }, reward: (reply) => ++calls && reply.length });
  const options = { model: MODEL, runs: 2, sampling: { maxTokens: 5 }, rollout: { concurrency: 2 } };
  const [out, stop] = [fresh(), new AbortController()];
  await expect(
    evaluate(gym, { ...options, out, signal: stop.signal, onEvent: ({ done }) => done === 2 && stop.abort() }),
  ).rejects.toThrow(/abort/);
  const { result } = await resume(out, { gym });
  expect([calls, readdirSync(join(out, "episodes")).length]).toEqual([6, 3]);
  expect(result).toEqual((await evaluate(gym, options)).metrics);
});
