import type { Engine } from "../engine/contract.js";
import type { Metrics } from "../episode/summary.js";
import { loadGym } from "../gyms/load.js";
import type { Observer } from "../rl/events.js";
import type { AnyGym } from "../rl/gym.js";
import { mergeAll } from "../rl/layers.js";
import { runSteps } from "../rl/loop.js";
import { type Models, openEngine, openModels } from "../rl/models.js";
import { type Plan, planRun } from "../rl/plan.js";
import type { Settings } from "../rl/settings.js";
import { resolveSettings, unusedSettings } from "../rl/stages.js";
import { recoverCheckpoint } from "../run/checkpoints.js";
import type { RunInfo } from "../run/info.js";
import { rewind } from "../run/logs.js";
import { checkNewRun, createRun, freeFolder, type RunWriter } from "../run/writer.js";
import { describeGym, type JobOptions, recipeOf, splitOptions } from "./settings.js";

export interface RunResult {
  /** The folder. It serves as a model wherever one is asked for. */
  run: string;
  /** `stopped` means that the signal aborted, and `resume` can go on. */
  status: "done" | "stopped";
  step: number;
  /** The evaluations before and after training, if the gym has tasks for one. */
  baseline?: Metrics;
  result?: Metrics;
}

export function resultOf(run: string, { status, step, baseline, result }: RunInfo): RunResult {
  return { run, status: status === "done" ? "done" : "stopped", step, baseline, result };
}

export async function withEngine<T>(
  settings: Settings,
  { onEvent }: Observer,
  job: (engine: Engine) => Promise<T>,
): Promise<T> {
  const engine = await openEngine(settings, onEvent);
  try {
    return await job(engine);
  } finally {
    await engine.dispose();
  }
}

function withModels<T>(
  plan: Plan,
  pinned: RunInfo["models"],
  observer: Observer,
  job: (models: Models, engine: string) => Promise<T>,
): Promise<T> {
  return withEngine(plan.settings, observer, async (engine) => {
    const models = await openModels(engine, plan.gym, plan.settings, plan.stages, { pinned, signal: observer.signal });
    for (const { source } of plan.stages) source.check?.(models);
    return job(models, engine.description);
  });
}

/** For SFT with no other source, `data` holds the conversations rather than tasks. */
function routeData(settings: Settings): Settings {
  const { algo, data, sft, stages } = settings;
  const plainSft =
    algo === "sft" && stages.every((stage) => (stage.algo ?? algo) === "sft") && !sft.data && !sft.teacher;
  return plainSft && data ? { ...settings, data: null, sft: { ...sft, data } } : settings;
}

/** Trains on a gym: a built-in name, the path of a recipe or a module, or the gym itself. */
export async function train(gym: string | AnyGym, options: JobOptions = {}): Promise<RunResult> {
  const { preset, out, observer, given } = splitOptions(options);
  const loaded = await loadGym(gym);
  const settings = routeData(resolveSettings(loaded.gym, [recipeOf(loaded, preset, given), loaded.settings, given]));
  if (out !== undefined) checkNewRun(out);
  const plan = await planRun(loaded.gym, settings);
  // The folder is made last, so that a mistake leaves nothing behind.
  return withModels(plan, {}, observer, (models, engine) => {
    const run = createRun(out ?? freeFolder(loaded.label), {
      kind: "train",
      gym: describeGym(loaded),
      seed: settings.seed,
      settings,
      models: models.sources,
      dataFiles: plan.dataFiles,
    });
    return run.within(async () => {
      observer.onEvent?.({ type: "start", run: run.folder, step: 0, settings, engine });
      const unused = unusedSettings(mergeAll([loaded.settings, given]), plan.stages);
      for (const message of unused) observer.onEvent?.({ type: "warning", message });
      await runSteps(plan, models, run, undefined, observer);
      return resultOf(run.folder, run.info);
    });
  });
}

export async function resumeTraining(gym: AnyGym, run: RunWriter, observer: Observer): Promise<RunResult> {
  const { folder, info } = run;
  const settings = resolveSettings(gym, [info.settings]);
  const plan = await planRun(gym, settings);
  const checkpoint = recoverCheckpoint(folder, (message) => observer.onEvent?.({ type: "warning", message }));
  const step = checkpoint?.step ?? 0;
  if (info.status === "done" && step === settings.steps) return resultOf(folder, info);
  return withModels(plan, info.models, observer, async (models, engine) => {
    run.update({ status: "running", step, error: undefined, result: undefined });
    rewind(folder, step);
    observer.onEvent?.({ type: "start", run: folder, step, settings, engine });
    await runSteps(plan, models, run, checkpoint, observer);
    return resultOf(folder, info);
  });
}
