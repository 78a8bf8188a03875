/** Evaluation: the gym's own rules, and tasks that training never sees. */
import { InputError } from "../common/errors.js";
import { deriveSeed } from "../common/random.js";
import type { Episode } from "../episode/episode.js";
import type { Metrics } from "../episode/summary.js";
import type { AnyGym } from "./gym.js";
import type { Layer } from "./layers.js";
import { type Play, type Players, rollOut } from "./rollout.js";
import type { Settings } from "./settings.js";
import type { Tasks } from "./tasks.js";

export interface Evaluation {
  metrics: Metrics;
  episodes: Episode[];
}

/** How many generated training tasks stand for all of them, unless `eval.limit` says. */
const GENERATED_TASKS = 100;
const MAX_EPISODES = 1_000_000;

/** The settings without the gym's options that only training may change. */
export function forEvaluation(gym: AnyGym, settings: Layer): Layer {
  const options = Object.entries(settings.gym ?? {}).filter(([key]) => !gym.trainingOptions?.includes(key));
  return { ...settings, gym: Object.fromEntries(options) };
}

/** Each chosen task `eval.runs` times. An episode's seed depends on its task, not on which others are chosen. */
export function evaluationPlays(tasks: Tasks, { seed, eval: { split, filter, limit, runs } }: Settings): Play[] {
  const all =
    split === "eval" ? tasks.eval : (tasks.train?.(seed, 0, tasks.trainCount ?? limit ?? GENERATED_TASKS) ?? []);
  const jobs = all
    .filter(({ id }) => filter === null || id.toLowerCase().includes(filter.toLowerCase()))
    .slice(0, limit ?? undefined);
  if (all.length > 0 && jobs.length === 0) {
    throw new InputError(`No task's id contains "${filter}". The first is ${all[0].id}.`);
  }
  if (jobs.length * runs > MAX_EPISODES) {
    throw new InputError(`An evaluation holds at most ${MAX_EPISODES} episodes. Lower --runs, or set eval.limit.`);
  }
  return jobs.flatMap((job, group) =>
    Array.from({ length: runs }, (_, run) => ({ ...job, group, seed: deriveSeed(seed, "eval", job.id, run) })),
  );
}

export function playEvaluation(
  gym: AnyGym,
  { policy, judge }: Players,
  plays: readonly Play[],
  settings: Settings,
  signal?: AbortSignal,
): Promise<Episode[]> {
  return rollOut(plays, {
    gym,
    policy,
    judge,
    settings,
    state: structuredClone(gym.state?.initial),
    split: settings.eval.split,
    signal,
  });
}

/** The metric that counts. */
export function scoreName(score: string | undefined, metrics: Metrics): string {
  return score ?? ("success" in metrics ? "success" : "reward");
}
