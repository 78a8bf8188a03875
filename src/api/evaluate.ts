import { resolve } from "node:path";
import type { Chat } from "../chat/chat.js";
import { InputError } from "../common/errors.js";
import { chunked } from "../common/numbers.js";
import type { Episode } from "../episode/episode.js";
import { summarise } from "../episode/summary.js";
import { type LoadedGym, loadGym } from "../gyms/load.js";
import { type Evaluation, evaluationChat, evaluationPlays, forEvaluation, playEvaluation } from "../rl/evaluation.js";
import type { Observer } from "../rl/events.js";
import type { AnyGym } from "../rl/gym.js";
import { describeUnscored } from "../rl/health.js";
import { type Layer, mergeAll } from "../rl/layers.js";
import { modelOf } from "../rl/models.js";
import type { Play } from "../rl/rollout.js";
import type { Settings } from "../rl/settings.js";
import { resolveSettings } from "../rl/stages.js";
import { loadTasks } from "../rl/tasks.js";
import { runOf } from "../run/checkpoints.js";
import { readInfo } from "../run/info.js";
import { appendMetrics, episodeFiles, readEpisodes, rewindMetrics, stepOf, writeEpisodes } from "../run/logs.js";
import { checkNewRun, createRun, type RunWriter } from "../run/writer.js";
import { type JobOptions, recipeOf, splitOptions } from "./settings.js";
import { withEngine } from "./train.js";

export interface EvaluateOptions extends JobOptions {
  /** Episodes for each task. */
  runs?: number;
  /** Always takes the likeliest token. The default is to sample. */
  greedy?: boolean;
}

/** What a run's model was trained with, as far as it bears on playing this gym. */
function inherited(model: unknown, { gym, source }: LoadedGym): Layer | undefined {
  const run = typeof model === "string" ? runOf(model) : undefined;
  if (!run) return undefined;
  const info = readInfo(run);
  const { gym: options, sampling, data, evalData, rollout } = info.settings;
  const same =
    info.gym.name === gym.name && (gym.name === source || info.gym.source === source || !info.gym.source || !source);
  return same ? { gym: options, sampling, data, evalData, rollout } : undefined;
}

/** The settings of an evaluation, or of a game that someone plays. */
export function evaluationSettings(loaded: LoadedGym, preset: string | undefined, given: Layer): Settings {
  const { gym } = loaded;
  const trained = mergeAll([recipeOf(loaded, preset), inherited(given.model, loaded), loaded.settings]);
  const base = mergeAll([forEvaluation(gym, trained), { eval: { greedy: false }, stages: [] }]);
  const settings = resolveSettings(gym, [base, given]);
  const trainedOn = typeof base.data === "string" ? resolve(base.data) : undefined;
  // A file that is new to the model is all for evaluation. Of the one it trained on, only the held-out rows are.
  const isNew = given.data !== undefined && settings.data !== trainedOn && settings.eval.split === "eval";
  return isNew ? { ...settings, data: null, evalData: settings.data } : settings;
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
  chat: Chat,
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
      const played = file ? readEpisodes(file) : await playEvaluation(gym, chat, wave, settings, observer.signal);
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
    const weights = await engine.open(modelOf(loaded.gym, settings, [settings]), {
      seed: settings.seed,
      signal: observer.signal,
    });
    const play = (run?: RunWriter) =>
      playWaves(loaded.gym, evaluationChat(weights, settings), plays, settings, observer, run);
    if (out === undefined) return play();
    const run = createRun(out, {
      kind: "eval",
      gym: { name: loaded.gym.name, source: loaded.source, score: loaded.gym.score },
      seed: settings.seed,
      settings,
      models: weights.source ? { [settings.model as string]: weights.source } : {},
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
    const model = run.info.models[settings.model as string] ?? modelOf(gym, settings, [settings]);
    const weights = await engine.open(model, { seed: settings.seed, signal: observer.signal });
    run.update({ status: "running", error: undefined });
    await playWaves(gym, evaluationChat(weights, settings), plays, settings, observer, run);
  }).catch((error) => {
    if (run.info.status !== "stopped" || !observer.signal?.aborted) throw error;
  });
}
