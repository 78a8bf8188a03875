import type { Command } from "commander";
import { evaluate } from "../api/evaluate.js";
import { InputError, RollcraftError } from "../common/errors.js";
import { mergeAll } from "../rl/layers.js";
import { isRun } from "../run/info.js";
import { count, type GymFlags, settingsFrom, withGymFlags } from "./flags.js";
import { commandName, printEvaluation, quoted } from "./output.js";
import { createProgress } from "./progress.js";
import { createScreen } from "./screen.js";
import { stopOnSignals } from "./signals.js";

async function evalCommand(gym: string, flags: GymFlags, command: Command): Promise<void> {
  const { runs, greedy, filter, split, concurrency, preset, out } = flags;
  const given = mergeAll([settingsFrom(flags), { eval: { runs, greedy, filter, split }, rollout: { concurrency } }]);
  if (given.model === undefined && !/\.\w+$/.test(gym)) {
    throw new InputError("Name the model to evaluate with --model: a run, a folder or a Hugging Face id.");
  }
  const screen = createScreen();
  const signal = stopOnSignals(() => screen.log("\nStopping."));
  try {
    const evaluation = await evaluate(gym, { ...given, preset, out, signal, onEvent: createProgress(screen) });
    printEvaluation(command, evaluation);
    if (evaluation.metrics.reward === null) throw new RollcraftError("No episode could be scored.");
  } finally {
    if (signal.aborted && out && isRun(out)) screen.log(`To go on: ${commandName()} resume ${quoted(out)}`);
  }
}

export function addEval(program: Command): void {
  withGymFlags(program.command("eval").description("score a model on a gym's evaluation tasks"))
    .option("--runs <n>", "episodes for each task (default: 1)", count)
    .option("--greedy", "always take the likeliest token")
    .option("--filter <text>", "only tasks whose id contains this")
    .option("--split <name>", "eval, or train to gather episodes for SFT")
    .option("--concurrency <n>", "episodes at once", count)
    .option("--out <dir>", "keep every episode in a run folder that can be resumed")
    .action(evalCommand);
}
