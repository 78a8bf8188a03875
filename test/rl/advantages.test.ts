import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { range } from "../../src/common/numbers.js";
import { grpo } from "../../src/rl/algorithms/grpo.js";
import { gae, ppo } from "../../src/rl/algorithms/ppo.js";
import { reinforce } from "../../src/rl/algorithms/reinforce.js";
import { policyLesson } from "../../src/rl/lessons.js";
import { rowsOf, tokenWeights } from "../../src/rl/rows.js";
import { valueAt } from "../../src/rl/schedule.js";
import { settingsAt, settingsSchema } from "../../src/rl/settings.js";
import { episode, turn } from "../support/episodes.js";
import { expectClose } from "../support/numeric.js";

const settingsWith = (given) => settingsAt(settingsSchema.parse(given), 1, 1);
const END = { value: 0, advantage: 0, observation: 0 };

test("REINFORCE gives every token of a turn its standardised return", () => {
  const episodes = [episode([turn(1, { tokens: [5, 6] }), turn(0)], { rewards: { prize: 4 } }), episode([turn(-1)])];
  // The returns are 3, 4 and −1: their mean is 2, and their deviation √7.
  expectClose(
    reinforce(episodes, { gamma: 0.5, normalize: true }).advantages,
    [1, 1, 2, -3].map((x) => x / Math.sqrt(7)),
    1e-7,
  );
});

describe("GRPO", () => {
  const groups = (...rewards) =>
    rewards.flatMap((own, group) => own.map((reward) => episode([turn(reward)], { group })));

  test("compares within a group, by the deviation with n − 1", () => {
    const { advantages } = grpo(groups([1, 0, 0, 0], [10, 12]), { normalize: true });
    expectClose(
      advantages,
      [...[0.75, -0.25, -0.25, -0.25].map((x) => x / 0.5001), ...[-1, 1].map((x) => x / (Math.SQRT2 + 1e-4))],
      1e-12,
    );
  });

  test("gives zeros to one reward alone and to rewards equal up to rounding, and counts them", () => {
    const { advantages, metrics } = grpo(groups([0.35, 0.35, 0.35], [0.3, 0.1 + 0.2], [7], [0, 1]), {
      normalize: true,
    });
    expect(advantages.flat().slice(0, 6)).toEqual([0, 0, 0, 0, 0, 0]);
    expect(metrics).toEqual({ groups: 4, flatGroups: 3 });
  });
});

describe("TB-GAE", () => {
  const discount = { gamma: 0.9, lambda: 0.5, gae: "turn" };
  const twoTurns = (observation) =>
    episode([turn(1, { tokens: [5, 6] }), turn(2, { prompt: range(observation), extends: true })]);

  test("follows the formula", () => {
    // A2 = 2 − 3; A1 = (1 + 0.9 × 3 − 2) + 0.45 × A2; A0 = (2 − 0.5) + A1.
    const { advantages, returns } = ppo([twoTurns(1)], { ...discount, normalize: false }, [
      { tokens: [0.5, 2, 3], next: 0 },
    ]);
    expectClose(advantages, [2.75, 1.25, -1], 1e-12);
    expectClose(returns, [3.25, 3.25, 2], 1e-12);
  });

  test("is not diluted by a long observation, as token-level GAE is", () => {
    const first = (observation, kind) => gae(twoTurns(observation), [0, 0, 0], { ...discount, gae: kind }, END)[1];
    expect([first(1, "turn"), first(500, "turn")]).toEqual([1.9, 1.9]);
    expect(first(1, "token")).toBeCloseTo(1 + 2 * 0.45 ** 2, 12);
    expect(first(500, "token")).toBe(1);
  });

  test("gives the same for an episode in chunks", () => {
    const number = fc.double({ min: -3, max: 3, noNaN: true });
    const turns = fc.array(fc.record({ reward: number, values: fc.array(number, { minLength: 1, maxLength: 4 }) }), {
      minLength: 2,
      maxLength: 8,
    });
    fc.assert(
      fc.property(turns, fc.nat(), (all, at) => {
        const cut = 1 + (at % (all.length - 1));
        const of = (some, successor) =>
          gae(
            episode(some.map(({ reward, values }) => turn(reward, { tokens: values.map(() => 5) }))),
            some.flatMap(({ values }) => values),
            discount,
            successor,
          );
        const tail = of(all.slice(cut), END);
        expectClose(
          [...of(all.slice(0, cut), { value: all[cut].values[0], advantage: tail[0], observation: 1 }), ...tail],
          of(all, END),
          1e-12,
        );
      }),
    );
  });

  test("asks for values only before sampled tokens, and bootstraps only after a cutoff", async () => {
    const asked = [];
    const critic = {
      context: 100,
      score: async (rows) =>
        rows.map(({ tokens, targets }) => targets.map((at) => asked.push(tokens.slice(0, at)) && 10 * at)),
    };
    const episodes = [episode([turn(1)]), episode([turn(1)], { stop: "cutoff", next: [3, 5, 4] })];
    const { rows } = await policyLesson(
      episodes,
      { actor: critic, critic },
      settingsWith({ algo: "ppo", advantage: { gamma: 0.5, normalize: false } }),
    );
    expect(asked).toEqual([[3], [3], [3, 5, 4]]);
    expect(rows.map(({ returns }) => returns)).toEqual([[1], [16]]);
  });
});

test.each(["reinforce", "grpo"])("an unscored episode changes nothing that %s learns", async (algo) => {
  const scored = [episode([turn(1)]), episode([turn(0, { tokens: [6, 7] })])];
  const lesson = (episodes) => policyLesson(episodes, {}, settingsWith({ algo }));
  expect(await lesson([episode([turn(99)], { outcome: "unscored" }), ...scored])).toEqual(await lesson(scored));
});

test("turns that extend each other are one row, masked by position and not by id", () => {
  const turns = [
    turn(0, { prompt: [2, 2], tokens: [5, 2] }),
    turn(0, { prompt: [2, 5], tokens: [2], extends: true, allowed: [[2, 9]] }),
    turn(0),
  ];
  expect(rowsOf(episode(turns))).toMatchObject([
    { tokens: [2, 2, 5, 2, 2, 5, 2], targets: [2, 3, 6], allowed: [null, null, [2, 9]] },
    { tokens: [3, 5], targets: [1] },
  ]);
});

test("weights average over tokens or over episodes", () => {
  expect(tokenWeights([1, 4], "tokens")).toEqual([0.2, 0.2]);
  expect(tokenWeights([1, 4], "episodes")).toEqual([0.5, 0.125]);
});

test("a schedule runs from its first value to its last", () => {
  const values = (schedule) => range(5, 1).map((step) => valueAt({ from: 4, to: 0, ...schedule }, step, 5));
  expect(values({})).toEqual([4, 3, 2, 1, 0]);
  expect(values({ warmup: 1 })).toEqual([2, 3, 2, 1, 0]);
  expectClose(values({ curve: "cosine" }), [4, 2 + Math.SQRT2, 2, 2 - Math.SQRT2, 0]);
});
