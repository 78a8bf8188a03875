/** `train` and `resume`. */
import { join } from "node:path";
import type { Command } from "commander";
import { compare } from "../api/compare.js";
import { resume } from "../api/resume.js";
import { type RunResult, train } from "../api/train.js";
import { InputError } from "../common/errors.js";
import { checkVacant } from "../common/files.js";
import type { Episode } from "../episode/episode.js";
import { loadGym } from "../gyms/load.js";
import { scoreName } from "../rl/evaluation.js";
import type { Observer } from "../rl/events.js";
import { readInfo } from "../run/info.js";
import { freeFolder } from "../run/writer.js";
import { comparisonText } from "./compare.js";
import { count, type GymFlags, settingsFrom, withGymFlags } from "./flags.js";
import { commandName, figure, print, quoted } from "./output.js";
import { createProgress } from "./progress.js";
import { replay } from "./replay.js";
import { createScreen, type Screen } from "./screen.js";
import { stopOnSignals } from "./signals.js";

const MAX_SEEDS = 1000;

function summary({ run, status, step, baseline, result }: RunResult): string {
  const { gym, kind } = readInfo(run);
  if (status === "stopped") return `Stopped${kind === "train" ? ` after step ${step}` : ""}.`;
  const name = result && scoreName(gym.score, result);
  const beside = [
    baseline && name && `${figure(baseline[name])} before training`,
    result?.unscored && `${result.unscored} of ${result.episodes} episodes are unscored`,
    result?.optimum && `the optimum is ${figure(result.optimum)}`,
  ].filter(Boolean);
  const score = name
    ? ` Evaluation: ${name} ${figure(result[name])}${beside.length > 0 ? ` (${beside.join("; ")})` : ""}.`
    : "";
  return `Done.${score} The run is in ${run}.`;
}

/** Shows one run, then its last game; or, if it ends early, how to go on. */
async function watch(
  screen: Screen,
  signal: AbortSignal,
  job: (observer: Observer) => Promise<RunResult>,
  showGame: boolean,
): Promise<RunResult> {
  const progress = createProgress(screen);
  let [run, game]: [string?, Episode?] = [];
  const hint = (folder: string) => screen.log(`To go on: ${commandName()} resume ${quoted(folder)}`);
  let result: RunResult;
  try {
    result = await job({
      signal,
      onEvent(event) {
        if (event.type === "start") run = event.run;
        if (event.type === "eval") [game] = event.episodes;
        progress(event);
      },
    });
  } catch (error) {
    screen.keep();
    if (run) {
      screen.log(
        `What was saved is kept. Once the error below is mended, go on with: ${commandName()} resume ${quoted(run)}`,
      );
    }
    throw error;
  }
  screen.keep();
  const { gym: about, settings } = readInfo(result.run);
  if (result.status === "stopped") hint(result.run);
  else if (showGame && game && about.source) {
    const { gym } = await loadGym(about.source);
    if (gym.frames) await replay(screen, gym, game, settings.gym, signal);
  }
  return result;
}

function listen(screen: Screen): AbortSignal {
  return stopOnSignals(() => {
    screen.keep();
    screen.log("\nStopping and saving. Press Ctrl-C again to quit at once.");
  });
}

async function trainCommand(gym: string, flags: GymFlags & { seeds?: number }, command: Command): Promise<void> {
  const screen = createScreen();
  const signal = listen(screen);
  const given = { ...settingsFrom(flags), preset: flags.preset };
  if (flags.seeds === undefined) {
    const result = await watch(
      screen,
      signal,
      (observer) => train(gym, { ...given, out: flags.out, ...observer }),
      true,
    );
    return print(command, result, () => summary(result));
  }
  if (flags.seeds > MAX_SEEDS) throw new InputError(`--seeds can be at most ${MAX_SEEDS}.`);
  const loaded = await loadGym(gym);
  const parent = flags.out ?? freeFolder(loaded.label);
  checkVacant(parent);
  const first = Number(settingsFrom(flags).seed ?? loaded.settings?.seed ?? 1);
  const runs: RunResult[] = [];
  for (let seed = first; runs.length < flags.seeds && !signal.aborted; seed++) {
    runs.push(
      await watch(
        screen,
        signal,
        (observer) => train(gym, { ...given, seed, out: join(parent, `seed-${seed}`), ...observer }),
        false,
      ),
    );
    screen.log(`${summary(runs[runs.length - 1])}\n`);
  }
  if (runs.length < flags.seeds) screen.log(`Seeds from ${first + runs.length} on were not started.`);
  const comparison = compare(runs.map(({ run }) => run));
  print(command, { runs, ...comparison }, () => comparisonText(comparison));
}

export function addTrain(program: Command): void {
  withGymFlags(program.command("train").description("train a model in a gym"))
    .option("--algo <name>", "reinforce, ppo, grpo or sft")
    .option("--steps <n>", "steps in all stages together", count)
    .option("--out <dir>", "the run folder, new or empty (default: a new one under runs/)")
    .option("--seeds <n>", "train this many seeds, each in a folder under --out, and compare them", count)
    .action(trainCommand);

  program
    .command("resume")
    .description("go on with a run from its last whole checkpoint")
    .argument("<run>", "the run folder")
    .option("--gym <module>", "where the run's gym is, if it has moved")
    .action(async (run: string, { gym }: { gym?: string }, command: Command) => {
      const screen = createScreen();
      const result = await watch(
        screen,
        listen(screen),
        (observer) => resume(run, { gym, ...observer }),
        gym === undefined,
      );
      print(command, result, () => summary(result));
    });
}
