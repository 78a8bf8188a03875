/** docs/paperclip.md gives the reasons for these, and what they reach. */
import type { Recipe } from "../../rl/settings.js";

/** Trying a command in the wrong place must cost little, or the policy learns to do nothing but walk. */
const TRAINING_REWARD = { refused: -0.01, invalid: -0.3 };

export const speakThenAct: Recipe = {
  model: "tiny",
  tiny: { layers: 2, width: 48, heads: 3, mlp: 96 },
  lora: { rank: 0 },
  algo: "ppo",
  gym: { randomStarts: 0.6, novelty: 0.01 },
  batch: { tasks: 64, epochs: 2, minibatches: 4 },
  sampling: { maxTokens: 2 },
  advantage: { gamma: 1, lambda: 0.6 },
  loss: { low: 0.8, high: 1.25, entropy: { from: 0.06, to: 0.01 }, valueClip: null },
  optimizer: { lr: { from: 3e-3, to: 3e-4 }, beta2: 0.99 },
  stages: [
    {
      name: "speak",
      steps: 20,
      gym: { novelty: 0.05, reward: { take: 0, craft: 0, deposit: 0, refused: 0, invalid: -0.3, turn: 0 } },
      advantage: { gamma: 0 },
      loss: { entropy: { from: 0.2, to: 0.08 } },
      optimizer: { lr: 2e-3 },
    },
    {
      name: "act",
      steps: 60,
      gym: { novelty: 0.03, reward: TRAINING_REWARD },
      advantage: { gamma: { from: 0.85, to: 0.98 } },
      loss: { entropy: 0.06 },
      optimizer: { lr: 3e-3 },
    },
    { name: "plan", steps: 220, gym: { reward: TRAINING_REWARD } },
  ],
  eval: { every: 5 },
  episodes: { keep: 2, every: 10 },
  checkpoint: { every: 20 },
  report: { replies: 8, every: 20 },
};

export const classic: Recipe = {
  model: "tiny",
  tiny: { layers: 4, width: 256, heads: 4, mlp: 688, ropeBase: 10_000 },
  algo: "reinforce",
  steps: 2000,
  gym: { observation: "sentences" },
  batch: { tasks: 8 },
  sampling: { temperature: 1.2, topK: 40, maxTokens: 8 },
  advantage: { gamma: 0.99 },
  optimizer: { lr: 3e-4, weightDecay: 0.01 },
  eval: { every: 50 },
  episodes: { keep: 1, every: 10 },
  report: { replies: 10, every: 50 },
};

/** For a model that reads English: the rules come with each prompt. */
export const pretrained: Recipe = {
  algo: "reinforce",
  gym: { observation: "instructions", randomStarts: 0.75 },
  batch: { tasks: 2, group: 4 },
  sampling: { maxTokens: 8 },
  advantage: { gamma: 0.9 },
};
