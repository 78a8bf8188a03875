import { createInterface } from "node:readline";
import type { Command } from "commander";
import { evaluate, evaluationSettings } from "../api/evaluate.js";
import { playByHand } from "../api/play.js";
import { RollcraftError } from "../common/errors.js";
import { rewardOf } from "../episode/episode.js";
import { type LoadedGym, loadGym } from "../gyms/load.js";
import type { Evaluation } from "../rl/evaluation.js";
import { describeUnscored } from "../rl/health.js";
import { mergeAll } from "../rl/layers.js";
import type { Settings } from "../rl/settings.js";
import { type GymFlags, settingsFrom, withGymFlags } from "./flags.js";
import { figure, printEvaluation } from "./output.js";
import { createProgress } from "./progress.js";
import { replay } from "./replay.js";
import { createScreen, type Screen } from "./screen.js";

/** Each line of standard input is a turn. The end of the input ends the game. */
async function playTyped(screen: Screen, loaded: LoadedGym, settings: Settings): Promise<Evaluation> {
  const { gym } = loaded;
  const input = createInterface({ input: process.stdin, crlfDelay: Number.POSITIVE_INFINITY });
  const lines = input[Symbol.asyncIterator]();
  if (gym.help) screen.log(`${gym.help} End the game early with Ctrl-D.`);
  try {
    return await playByHand(loaded, settings, async (messages, turns) => {
      const last = turns.at(-1);
      if (last) {
        screen.log(
          `  reward ${figure(rewardOf(last))}${typeof last.info?.result === "string" ? `: ${last.info.result}` : ""}`,
        );
      }
      if (process.stdin.isTTY && gym.frames) screen.log(`\n${gym.frames({ turns }, settings.gym).at(-1)}`);
      for (const { content } of messages.slice(messages.findLastIndex(({ role }) => role === "assistant") + 1)) {
        screen.log(content);
      }
      if (process.stdin.isTTY) process.stderr.write("> ");
      const { value } = await lines.next();
      return turns.length === 0 ? value?.replace(/^\ufeff/, "") : value;
    });
  } finally {
    input.close();
  }
}

async function playCommand(name: string, flags: GymFlags, command: Command): Promise<void> {
  const screen = createScreen();
  const loaded = await loadGym(name);
  const given = mergeAll([
    { eval: { greedy: !flags.sample, runs: 1, limit: 1, filter: flags.filter } },
    settingsFrom(flags),
  ]);
  const settings = evaluationSettings(loaded, flags.preset, given);
  const progress = createProgress(screen);
  const evaluation =
    given.model === undefined
      ? await playTyped(screen, loaded, settings)
      : await evaluate(name, {
          ...given,
          preset: flags.preset,
          onEvent: (event) => event.type === "download" && progress(event),
        });
  const [episode] = evaluation.episodes;
  if (given.model !== undefined) await replay(screen, loaded.gym, episode, settings.gym);
  else if (loaded.gym.frames) screen.log(`\n${loaded.gym.frames(episode, settings.gym).at(-1)}\n`);
  printEvaluation(command, evaluation);
  const problem = describeUnscored(evaluation.episodes);
  if (problem) throw new RollcraftError(problem);
}

export function addPlay(program: Command): void {
  withGymFlags(program.command("play").description("play a gym yourself, one line a turn, or watch --model play"))
    .option("--filter <text>", "play the first task whose id contains this")
    .option("--greedy", "the model takes the likeliest token (the default)")
    .option("--sample", "the model samples its replies")
    .action(playCommand);
}
