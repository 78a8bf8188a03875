/** Notices when a run is not learning, and says which setting to change. */
import { RollcraftError } from "../common/errors.js";
import { type Episode, isScored } from "../episode/episode.js";
import type { StepSettings } from "./settings.js";

/** For how many steps in a row each complaint has held. */
export interface Streaks {
  noSignal: number;
  collapsed: number;
}

const PATIENCE = 5;

/** The commonest cause among the unscored episodes, with where it arose. */
export function describeUnscored(episodes: readonly Episode[]): string | undefined {
  const causes = episodes.filter((episode) => !isScored(episode));
  if (causes.length === 0) return undefined;
  const counts = new Map<string | undefined, number>();
  for (const { cause } of causes) counts.set(cause?.message, (counts.get(cause?.message) ?? 0) + 1);
  const [[message]] = [...counts].sort((a, b) => b[1] - a[1]);
  const { cause, task } = causes.find((episode) => episode.cause?.message === message) as Episode;
  // The first frame outside Node itself.
  const place = /^\s+at (?:async )?(?:[^(\n]*\()?([^\n]+:\d+):\d+\)?$/m.exec(
    cause?.stack?.replace(/^.*\bnode:.*$/gm, "") ?? "",
  )?.[1];
  return `${causes.length} of ${episodes.length} episodes are unscored. Task ${task}${place ? `, ${place}` : ""}: ${message?.replace(/\.$/, "")}.`;
}

export function checkUnscored(episodes: readonly Episode[], limit: number): void {
  const unscored = episodes.filter((episode) => !isScored(episode)).length;
  if (unscored <= limit * episodes.length) return;
  throw new RollcraftError(
    `${describeUnscored(episodes)} That is more than guard.maxUnscored (${limit}) allows. The stack traces are in the run's episodes folder.`,
  );
}

/** The reply, if the policy gives the same one to different prompts nearly every time. */
function onlyReply(episodes: readonly Episode[]): string | undefined {
  const turns = episodes.flatMap((episode) => episode.turns);
  const candidate = turns[turns.length >> 1];
  if (turns.length < 4 || turns.filter(({ reply }) => reply === candidate.reply).length < 0.99 * turns.length) {
    return undefined;
  }
  const asked = candidate.messages.at(-1)?.content;
  const solved = episodes.every(({ outcome }) => outcome === "success");
  return !solved && turns.some(({ messages }) => messages.at(-1)?.content !== asked) ? candidate.reply : undefined;
}

function noSignalAdvice({ algo, sft }: StepSettings): string {
  if (algo === "sft") {
    return `${sft.teacher} had no good episode to learn from. Choose a stronger sft.teacher, raise batch.group, or set sft.minReward`;
  }
  const what =
    algo === "grpo"
      ? "no group carried a signal, because the episodes on each task"
      : "there was no signal, because all episodes";
  return `${what} earned the same. If the tasks are too hard, raise batch.group or sampling.temperature, give partial rewards, or start with SFT. If they are solved, use harder ones`;
}

/** Updates the streaks. A complaint is made once per streak: after a few steps, or at the end of a shorter run. */
export function diagnose(
  streaks: Streaks,
  episodes: readonly Episode[],
  signal: boolean,
  settings: StepSettings,
  step: number,
): string[] {
  const reply = settings.algo === "sft" ? undefined : onlyReply(episodes);
  streaks.noSignal = signal ? 0 : streaks.noSignal + 1;
  streaks.collapsed = reply === undefined ? 0 : streaks.collapsed + 1;
  const due = Math.min(PATIENCE, settings.steps);
  const since = `In step${due > 1 ? `s ${step - due + 1} to` : ""} ${step}`;
  return [
    ...(streaks.noSignal === due ? [`${since}, ${noSignalAdvice(settings)}.`] : []),
    ...(streaks.collapsed === due
      ? [
          `${since}, the policy had collapsed to one reply, ${JSON.stringify(reply?.slice(0, 60))}. Raise loss.entropy or sampling.temperature, or lower optimizer.lr.`,
        ]
      : []),
  ];
}
