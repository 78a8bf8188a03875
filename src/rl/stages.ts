/** From layers of settings to the stages of a run. */
import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { z } from "zod";
import { InputError } from "../common/errors.js";
import { sum } from "../common/numbers.js";
import { isRecord, parse } from "../common/schema.js";
import type { AnyGym } from "./gym.js";
import { flatten, type Layer, mergeAll } from "./layers.js";
import { groupSize, type Settings, STAGE_KEYS, settingsSchema } from "./settings.js";

export const TINY = "tiny";
const MAX_EPISODES = 100_000;

export interface Stage {
  name: string;
  /** The steps that come before it. */
  after: number;
  steps: number;
  settings: Settings;
  /** What it sets differently from the run, by dotted key. */
  overrides: [string, unknown][];
}

function parseSettings(gym: AnyGym, layer: Layer, where: string): Settings {
  const options = (gym.options ?? z.strictObject({})) as z.ZodType<Layer>;
  if (!(options instanceof z.ZodType)) throw new InputError(`The options of ${gym.name} must be a schema of zod 4.`);
  // One schema for both, so that a mistyped key finds its match in either.
  const strict = options instanceof z.ZodObject && !options.def.catchall ? options.strict() : options;
  return parse(settingsSchema.extend({ gym: strict.prefault({}) }), layer, where) as Settings;
}

/** What suits the kind of model, unless a layer says otherwise. */
function modelDefaults(given: Layer): Layer {
  if (given.model === TINY) return { lora: { rank: 0 }, critic: "shared", optimizer: { lr: 1e-3 } };
  return isRecord(given.lora) && given.lora.rank === 0 ? { critic: "shared", optimizer: { lr: 1e-5 } } : {};
}

/** Paths become absolute, so that the run resumes from any folder. */
export function withAbsolutePaths(layer: Layer, from: string): Layer {
  const file = (value: unknown) => (typeof value === "string" && value ? resolve(from, value) : value);
  const model = (value: unknown) =>
    value !== TINY && value !== "self" && existsSync(String(file(value))) ? file(value) : value;
  const stages = Array.isArray(layer.stages)
    ? layer.stages.map((stage) => (isRecord(stage) ? withAbsolutePaths(stage, from) : stage))
    : undefined;
  const sft = isRecord(layer.sft) ? { data: file(layer.sft.data), teacher: model(layer.sft.teacher) } : undefined;
  return mergeAll([
    layer,
    {
      model: model(layer.model),
      judge: model(layer.judge),
      data: file(layer.data),
      evalData: file(layer.evalData),
      sft,
      stages,
    },
  ]);
}

/** Scales the stages to `total` steps, keeping their proportions. */
function scaled(stages: Settings["stages"], total: number): Settings["stages"] {
  const given = sum(stages.map(({ steps }) => steps));
  let [before, placed] = [0, 0];
  return stages.map((stage) => {
    before += stage.steps;
    const steps = Math.round((total * before) / given) - placed;
    placed += steps;
    return { ...stage, steps };
  });
}

export function resolveSettings(gym: AnyGym, layers: readonly unknown[]): Settings {
  const given = withAbsolutePaths(mergeAll([{ stages: [] }, ...layers]), ".");
  const settings = parseSettings(gym, mergeAll([modelDefaults(given), given]), "Settings");
  if (settings.stages.length > 0) {
    const total = sum(settings.stages.map(({ steps }) => steps));
    if (total === 0) throw new InputError("Settings: every stage has 0 steps.");
    settings.steps = given.steps === undefined ? total : settings.steps;
    settings.stages = scaled(settings.stages, settings.steps);
  }
  return settings;
}

function checkStage({ name, settings }: Stage): void {
  const { algo, sampling, batch, sft } = settings;
  const temperatures =
    typeof sampling.temperature === "number"
      ? [sampling.temperature]
      : [sampling.temperature.from, sampling.temperature.to];
  const problems: [boolean, string][] = [
    [
      algo !== "sft" && (temperatures.includes(0) || sampling.topK === 1),
      "a policy that never explores cannot learn. Set sampling.temperature above 0, and sampling.topK to anything but 1",
    ],
    [algo === "grpo" && groupSize(settings) < 2, "GRPO compares episodes on one task. Set batch.group to 2 or more"],
    [
      batch.tasks * groupSize(settings) > MAX_EPISODES,
      `a batch holds at most ${MAX_EPISODES} episodes. Lower batch.tasks or batch.group`,
    ],
    [
      algo === "sft" && (sft.data === null) === (sft.teacher === null),
      "SFT needs one source. Set sft.data to conversations or a run, or sft.teacher to a model",
    ],
  ];
  const problem = problems.find(([applies]) => applies);
  if (problem) throw new InputError(`${settings.stages.length > 0 ? `Stage ${name}` : "Settings"}: ${problem[1]}.`);
}

/** A recipe without stages is one stage. Those with no steps are checked, and left out. */
export function planStages(gym: AnyGym, settings: Settings): Stage[] {
  const declared = settings.stages.length > 0 ? settings.stages : [{ name: settings.algo, steps: settings.steps }];
  const base = new Map(flatten(settings));
  let after = 0;
  const stages = declared.map(({ name, steps, ...changes }): Stage => {
    const own = parseSettings(gym, mergeAll([settings, changes]), `Stage ${name}`);
    const fixed = Object.keys(changes).find((key) => !STAGE_KEYS.includes(key));
    if (fixed) {
      throw new InputError(
        `Stage ${name}: ${fixed} holds for the whole run. A stage can set ${STAGE_KEYS.join(", ")}.`,
      );
    }
    const overrides = flatten(changes).filter(
      ([key, value]) => JSON.stringify(base.get(key)) !== JSON.stringify(value),
    );
    after += steps;
    return { name, after: after - steps, steps, settings: own, overrides };
  });
  stages.forEach(checkStage);
  if ((settings.sft.data || settings.sft.teacher) && stages.every((stage) => stage.settings.algo !== "sft")) {
    throw new InputError(
      "Settings: a source for SFT is set, but nothing would learn from it. Add --algo sft, or a stage with that algo.",
    );
  }
  return stages.filter(({ steps }) => steps > 0);
}

/** Warnings for the caller's settings that no stage will use. */
export function unusedSettings(given: unknown, stages: readonly Stage[]): string[] {
  const covers = (a: string, b: string) => `${a}.`.startsWith(`${b}.`) || `${b}.`.startsWith(`${a}.`);
  return flatten(given)
    .filter(([key]) => stages.every(({ overrides }) => overrides.some(([other]) => covers(key, other))))
    .map(
      ([key]) =>
        `${key} has no effect on training: every stage overrides it. Set stages.${stages.at(-1)?.name}.${key} instead.`,
    );
}
