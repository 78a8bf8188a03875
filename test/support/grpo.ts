import { expect } from "vitest";
import { policyLesson } from "../../src/rl/lessons.js";
import { settingsAt, settingsSchema } from "../../src/rl/settings.js";
import { episode, turn } from "./episodes.js";
import { json, tensorsIn } from "./files.js";
import { expectSameGradients, takeGradients } from "./numeric.js";

/** Runs the batch of make_grpo.py in `folder` through our trainer, from rewards to gradients. */
export async function expectSameAsTrl(engine, base, folder, tolerance) {
  const { prompts, replies, logprobs, rewards, losses } = json(folder, "batch.json");
  const actor = await engine.open(folder, { trainable: true, lora: { rank: 3 } });
  const reference = await engine.open(base);
  const episodes = rewards.map((reward, i) =>
    episode([turn(reward, { prompt: prompts[i], tokens: replies[i], logprobs: logprobs[i], temperature: 0.9 })], {
      group: i >> 2,
    }),
  );
  const gradients = Object.entries(tensorsIn(`${folder}/gradients.safetensors`));
  for (const [lossType, average] of [
    ["dapo", "tokens"],
    ["grpo", "episodes"],
  ]) {
    const settings = settingsAt(
      settingsSchema.parse({ algo: "grpo", loss: { low: 0.8, high: 1.28, kl: 0.04, average } }),
      1,
      1,
    );
    const { rows, loss } = await policyLesson(episodes, { actor, reference }, settings);
    const stats = await actor.accumulate(rows, loss);
    expect(Math.abs(stats.loss - losses[lossType])).toBeLessThan(tolerance);
    expect(stats.clipped).toBeGreaterThan(0);
    const expected = gradients
      .filter(([name]) => name.startsWith(lossType))
      .map(([name, tensor]) => [name.split("/")[1], tensor]);
    const actual = await takeGradients(actor);
    expect(Object.keys(actual).length).toBe(expected.length);
    expectSameGradients(actual, Object.fromEntries(expected), tolerance);
  }
}
