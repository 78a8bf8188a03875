/** Flags that several commands share, and the settings that they stand for. */
import { type Command, InvalidArgumentError } from "commander";
import { InputError } from "../common/errors.js";
import { type Layer, mergeAll, parseAssignment } from "../rl/layers.js";

export function number(text: string): number {
  if (text.trim() === "" || !Number.isFinite(Number(text))) throw new InvalidArgumentError("It must be a number.");
  return Number(text);
}

export function count(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) < 1) throw new InvalidArgumentError("It must be a whole number above 0.");
  return Number(text);
}

export function repeated(one: string, earlier: string[] = []): string[] {
  return [...earlier, one];
}

export const MODEL_HELP = "a Hugging Face id, a model's or adapter's folder, or a run";

export function withEngineFlags(command: Command): Command {
  return command
    .option("--threads <n>", "CPU threads", count)
    .option("--device <name>", "auto or cpu")
    .option("--engine <name>", "local");
}

export function withGymFlags(command: Command): Command {
  return withEngineFlags(command)
    .argument("<gym>", "paperclip, a recipe (.yaml, .json) or your own module (.ts, .js)")
    .option("--model <model>", MODEL_HELP)
    .option("--data <file>", "tasks as JSON Lines, JSON, CSV or Parquet")
    .option("--preset <name>", "one of the gym's other recipes")
    .option("--seed <n>", "the seed of all randomness", number)
    .option("--set <key=value>", "any setting; the value is JSON, or else a string", repeated);
}

export interface GymFlags extends Layer {
  set?: string[];
  preset?: string;
  out?: string;
}

/** Settings from `--set` and from the flags that are named after one. A flag wins. */
export function settingsFrom({ set = [], model, algo, data, steps, seed, threads, device, engine }: GymFlags): Layer {
  const layers = set.map(parseAssignment);
  // These are options of the library's functions, which would take them from the same object.
  const reserved = layers
    .flatMap(Object.keys)
    .find((key) => ["out", "preset", "signal", "onEvent", "runs", "greedy"].includes(key));
  if (reserved) throw new InputError(`Settings: ${reserved} is unknown. If you meant the flag, write --${reserved}.`);
  return mergeAll([
    ...layers,
    { model, algo: typeof algo === "string" ? algo.toLowerCase() : algo, data, steps, seed, threads, device, engine },
  ]);
}
