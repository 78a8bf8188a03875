/** Every setting, with its default. docs/settings.md explains them. */
import { z } from "zod";
import { MAX_THREADS } from "../tensor/device.js";
import { coefficient, type Fixed, fix } from "./schedule.js";

const count = (most: number) => z.int().positive().max(most);
const zeroOrMore = z.int().nonnegative();
const share = z.number().min(0).max(1);
const weight = z.number().min(0).max(1e6);
const path = z.string().min(1).nullable().default(null);
const section = <Shape extends z.ZodRawShape>(shape: Shape) => z.strictObject(shape).prefault({} as never);

export const ALGORITHMS = ["reinforce", "ppo", "grpo", "sft"] as const;

/** The settings that a stage may override. */
const stageShape = {
  algo: z.enum(ALGORITHMS).default("grpo"),
  /** The gym's own options. */
  gym: z.record(z.string(), z.unknown()).prefault({}),
  batch: section({
    tasks: count(100_000).default(8),
    /** Null means 8 for GRPO, and otherwise 1. */
    group: count(1024).nullable().default(null),
    epochs: count(100).default(1),
    minibatches: count(1000).default(1),
  }),
  sampling: section({
    temperature: coefficient(z.number().min(0).max(100)).default(1),
    topK: zeroOrMore.default(0),
    topP: share.positive().default(1),
    maxTokens: count(1_000_000).default(256),
    template: z.record(z.string(), z.unknown()).prefault({}),
  }),
  advantage: section({
    gamma: coefficient(share).default(1),
    lambda: coefficient(share).default(0.95),
    gae: z.enum(["turn", "token"]).default("turn"),
    normalize: z.boolean().default(true),
  }),
  loss: section({
    low: coefficient(share).default(0.8),
    high: coefficient(z.number().min(1)).default(1.2),
    entropy: coefficient(weight).default(0),
    kl: coefficient(weight).default(0),
    value: coefficient(weight).default(0.5),
    valueClip: coefficient(z.number().positive()).nullable().default(0.5),
    average: z.enum(["tokens", "episodes"]).default("tokens"),
  }),
  optimizer: section({
    lr: coefficient(weight).default(1e-4),
    beta1: share.lt(1).default(0.9),
    beta2: share.lt(1).default(0.999),
    epsilon: z.number().min(1e-30).max(1).default(1e-8),
    weightDecay: coefficient(weight).default(0),
    maxGradNorm: coefficient(weight).default(1),
  }),
  sft: section({ data: path, teacher: path, minReward: z.number().nullable().default(null) }),
};
export const STAGE_KEYS = Object.keys(stageShape);

export const settingsSchema = z.strictObject({
  /** `tiny` makes a model with random weights. */
  model: path,
  judge: path,
  seed: z
    .int()
    .min(0)
    .max(2 ** 32 - 1)
    .default(1),
  steps: count(10_000_000).default(100),
  data: path,
  evalData: path,
  ...stageShape,
  stages: z
    .array(
      z.looseObject({
        name: z.string().regex(/^[A-Za-z][\w-]*$/, "a stage's name must be one word"),
        steps: zeroOrMore,
      }),
    )
    .default([]),
  tiny: section({
    layers: count(100).default(2),
    width: count(8192).default(64),
    heads: count(256).default(4),
    mlp: count(65_536).default(128),
    ropeBase: z.number().min(1).default(100),
    context: count(1_000_000).default(4096),
  }),
  lora: section({
    rank: zeroOrMore.max(1024).default(16),
    alpha: z.number().positive().nullable().default(null),
    targets: z.array(z.string()).nullable().default(null),
  }),
  critic: z.enum(["shared", "separate"]).default("separate"),
  rollout: section({
    concurrency: count(100_000).default(256),
    timeout: z.number().positive().max(1e6).default(60),
    linger: z.number().positive().default(5),
    maxTurns: count(1_000_000).default(1000),
  }),
  guard: section({ maxUnscored: share.default(0.5), maxGap: z.number().positive().default(0.01) }),
  eval: section({
    every: zeroOrMore.default(0),
    runs: count(100_000).default(1),
    greedy: z.boolean().default(true),
    split: z.enum(["eval", "train"]).default("eval"),
    filter: z.string().nullable().default(null),
    limit: count(10_000_000).nullable().default(null),
  }),
  episodes: section({ keep: zeroOrMore.default(8), every: count(10_000_000).default(1) }),
  checkpoint: section({ every: count(10_000_000).default(10), keep: zeroOrMore.default(2) }),
  report: section({ replies: zeroOrMore.max(100).default(3), every: count(10_000_000).default(10) }),
  engine: z.enum(["local"], "the only engine is local").default("local"),
  device: z.enum(["auto", "cpu"], "the engine runs on the CPU only, so choose auto or cpu").default("auto"),
  threads: count(MAX_THREADS).nullable().default(null),
  kernels: z.enum(["auto", "tuned", "stock"]).default("auto"),
  /** In GB. */
  memory: z.number().positive().nullable().default(null),
  microBatch: count(1_000_000).nullable().default(null),
});

export type Settings = z.infer<typeof settingsSchema>;

type Given<T> = { [K in keyof T]?: T[K] };
type StageInput = Given<Pick<z.input<typeof settingsSchema>, keyof typeof stageShape>>;
/** Settings as a recipe or a caller gives them: any part may be left out. */
export type Recipe = Given<Omit<z.input<typeof settingsSchema>, "stages">> & {
  stages?: ({ name: string; steps: number } & StageInput)[];
};

const SCHEDULED = ["sampling", "advantage", "loss", "optimizer"] as const;
type Scheduled = (typeof SCHEDULED)[number];
/** The settings of one step: no schedules, and nothing left open. */
export type StepSettings = Omit<Settings, Scheduled> & { [K in Scheduled]: Fixed<Settings[K]> };

/** `step` counts from 1 within a stage of `steps`. */
export function settingsAt(settings: Settings, step: number, steps: number): StepSettings {
  return {
    ...settings,
    ...Object.fromEntries(SCHEDULED.map((key) => [key, fix(settings[key], step, steps)])),
  } as StepSettings;
}

/** With each schedule at its end, for a model that is no longer training. */
export function finalSettings(settings: Settings): StepSettings {
  return settingsAt(settings, 2, 2);
}

export function groupSize({ algo, batch }: Pick<Settings, "algo" | "batch">): number {
  return batch.group ?? (algo === "grpo" ? 8 : 1);
}
