import { InputError } from "../common/errors.js";
import { chunked } from "../common/numbers.js";
import type { Episode } from "../episode/episode.js";
import { summarise } from "../episode/summary.js";
import { type LoadedGym, loadGym } from "../gyms/load.js";
import { type Evaluation, evaluationPlays, forEvaluation, playEvaluation } from "../rl/evaluation.js";
import type { Observer } from "../rl/events.js";
import type { AnyGym } from "../rl/gym.js";
import { describeUnscored } from "../rl/health.js";
import { type Layer, mergeAll } from "../rl/layers.js";
import { openPlayers } from "../rl/models.js";
import type { Play, Players } from "../rl/rollout.js";
import type { Settings } from "../rl/settings.js";
import { resolveSettings } from "../rl/stages.js";
import { loadTasks } from "../rl/tasks.js";
import { runOf } from "../run/checkpoints.js";
import { type RunInfo, readInfo } from "../run/info.js";
import { appendMetrics, episodeFiles, readEpisodes, rewindMetrics, stepOf, writeEpisodes } from "../run/logs.js";
import { checkNewRun, createRun, hashInput, type RunWriter } from "../run/writer.js";
import { describeGym, type JobOptions, recipeOf, splitOptions } from "./settings.js";
import { withEngine } from "./train.js";

export interface EvaluateOptions extends JobOptions {
  /** Episodes for each task. */
  runs?: number;
  /** Always takes the likeliest token. The default is to sample. */
  greedy?: boolean;
}

/** What the model's run was trained with, as far as it bears on playing this gym. */
function inherited({ gym: about, settings, models }: RunInfo, { gym, source }: LoadedGym): Layer | undefined {
  if (about.name !== gym.name || (source && about.source && source !== about.source)) return undefined;
  const { gym: options, sampling, data, evalData, rollout } = settings;
  // The judge stays the one of training: a model must not grade itself.
  return { gym: options, sampling, data, evalData, rollout, judge: models[String(settings.judge ?? settings.model)] };
}

/** Whether the run trained on this file, under any name, and held some of its rows out. */
function wasSplit({ settings, inputs }: RunInfo, file: string): boolean {
  return settings.evalData === null && inputs[String(settings.data)] === hashInput(file);
}

/** The settings of an evaluation, or of a game that someone plays. */
export function evaluationSettings(loaded: LoadedGym, preset: string | undefined, given: Layer): Settings {
  const { gym } = loaded;
  const run = typeof given.model === "string" ? runOf(given.model) : undefined;
  const info = run === undefined ? undefined : readInfo(run);
  const trained = mergeAll([recipeOf(loaded, preset, given), info && inherited(info, loaded), loaded.settings]);
  const settings = resolveSettings(gym, [forEvaluation(gym, trained), { eval: { greedy: false }, stages: [] }, given]);
  if (given.data === undefined || settings.data === null || settings.eval.split === "train") return settings;
  // A file that is new to the model is all for evaluation. Of the one it trained on, only the held-out rows are.
  return info && wasSplit(info, settings.data)
    ? { ...settings, evalData: null }
    : { ...settings, data: null, evalData: settings.data };
}

export async function playsOf(gym: AnyGym, settings: Settings): Promise<Play[]> {
  const onlyEval = settings.evalData !== null && settings.eval.split === "eval";
  const plays = evaluationPlays(
    await loadTasks(onlyEval ? { ...gym, tasks: undefined } : gym, onlyEval ? { ...settings, data: null } : settings),
    settings,
  );
  if (plays.length > 0) return plays;
  throw new InputError(
    `The gym ${gym.name} has no ${settings.eval.split} tasks.${gym.fromRow ? " Give a file of them with --data." : ""}`,
  );
}

/** Each wave of episodes is one file of the run, so a resumed evaluation plays only those that are missing. */
async function playWaves(
  gym: AnyGym,
  players: Players,
  plays: Play[],
  settings: Settings,
  observer: Observer,
  run?: RunWriter,
): Promise<Evaluation> {
  const stored = new Map((run ? episodeFiles(run.folder) : []).map((file) => [stepOf(file), file]));
  const episodes: Episode[] = [];
  try {
    observer.onEvent?.({ type: "progress", done: 0, total: plays.length });
    for (const [i, wave] of chunked(plays, settings.rollout.concurrency).entries()) {
      const file = stored.get(i + 1);
      const played = file ? readEpisodes(file) : await playEvaluation(gym, players, wave, settings, observer.signal);
      if (run && !file) writeEpisodes(run.folder, "eval", i + 1, played);
      episodes.push(...played);
      observer.onEvent?.({ type: "progress", done: episodes.length, total: plays.length });
    }
  } catch (error) {
    if (observer.signal?.aborted) run?.update({ status: "stopped" });
    throw error;
  }
  const metrics = summarise(episodes);
  const message = describeUnscored(episodes);
  if (message) observer.onEvent?.({ type: "warning", message });
  if (run) {
    rewindMetrics(run.folder, 0);
    appendMetrics(run.folder, { ...metrics, step: 1 });
    run.update({ status: "done", result: metrics });
  }
  return { metrics, episodes };
}

/** Plays a gym's evaluation tasks with a model. With a run as the model, that run's settings are the default. */
export async function evaluate(
  gym: string | AnyGym,
  { runs, greedy, ...options }: EvaluateOptions = {},
): Promise<Evaluation> {
  const { preset, out, observer, given } = splitOptions(options);
  const loaded = await loadGym(gym);
  const settings = evaluationSettings(loaded, preset, mergeAll([given, { eval: { runs, greedy } }]));
  if (out !== undefined) checkNewRun(out);
  const plays = await playsOf(loaded.gym, settings);
  return withEngine(settings, observer, async (engine) => {
    const players = await openPlayers(engine, loaded.gym, settings, observer);
    const play = (run?: RunWriter) => playWaves(loaded.gym, players, plays, settings, observer, run);
    if (out === undefined) return play();
    const run = createRun(out, {
      kind: "eval",
      gym: describeGym(loaded),
      seed: settings.seed,
      settings,
      models: players.sources,
      dataFiles: [settings.data ?? [], settings.evalData ?? []].flat(),
    });
    return run.within(() => play(run));
  });
}

export async function resumeEvaluation(gym: AnyGym, run: RunWriter, observer: Observer): Promise<void> {
  if (run.info.status === "done") return;
  const settings = resolveSettings(gym, [run.info.settings]);
  const plays = await playsOf(gym, settings);
  await withEngine(settings, observer, async (engine) => {
    const players = await openPlayers(engine, gym, settings, { pinned: run.info.models, signal: observer.signal });
    run.update({ status: "running", error: undefined });
    await playWaves(gym, players, plays, settings, observer, run);
  }).catch((error) => {
    if (run.info.status !== "stopped" || !observer.signal?.aborted) throw error;
  });
}
