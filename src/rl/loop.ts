/** The one training loop: play, learn, log, save. */
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { deriveSeed } from "../common/random.js";
import { type Episode, isScored } from "../episode/episode.js";
import { type Metrics, summarise } from "../episode/summary.js";
import { type Checkpoint, saveCheckpoint } from "../run/checkpoints.js";
import { appendMetrics, flushMetrics, readMetrics, type StepMetrics, writeEpisodes } from "../run/logs.js";
import type { RunWriter } from "../run/writer.js";
import { type Evaluation, playEvaluation } from "./evaluation.js";
import type { Observer } from "./events.js";
import { checkUnscored, describeUnscored, diagnose, type Streaks } from "./health.js";
import { evaluationChat, type Models } from "./models.js";
import type { Plan } from "./plan.js";
import { settingsAt } from "./settings.js";
import { update } from "./update.js";

/** What a checkpoint holds beside the weights. */
interface State {
  gym: unknown;
  streaks: Streaks;
}

/** The first `keep` episodes, and every unscored one, whose cause someone will want to read. */
function worthKeeping(episodes: readonly Episode[], keep: number): Episode[] {
  return episodes.filter((episode, i) => i < keep || !isScored(episode));
}

/** Runs the steps after `from`. The run's status is `done` or `stopped` when it returns. */
export async function runSteps(
  plan: Plan,
  models: Models,
  run: RunWriter,
  from: Checkpoint | undefined,
  { onEvent, signal }: Observer,
): Promise<void> {
  const { gym, settings, evaluation } = plan;
  const trained = Object.entries(
    models.critic && models.critic !== models.actor
      ? { actor: models.actor, critic: models.critic }
      : { actor: models.actor },
  );
  for (const [name, weights] of from ? trained : []) await weights.load(join(from?.folder as string, name));
  const state = (from?.state ?? {
    gym: structuredClone(gym.state?.initial),
    streaks: { noSignal: 0, collapsed: 0 },
  }) as State;
  let [done, saved] = [from?.step ?? 0, from?.step ?? 0];
  /** True while the weights are ahead of the log, when they must not be saved. */
  let learning = false;
  let warnedOfUnscored = false;

  function warnOfUnscored(episodes: readonly Episode[]): void {
    const message = warnedOfUnscored ? undefined : describeUnscored(episodes);
    if (!message) return;
    warnedOfUnscored = true;
    onEvent?.({ type: "warning", message: `${message} Each is kept in ${join(run.folder, "episodes")}.` });
  }

  async function save(): Promise<void> {
    if (done === saved) return;
    flushMetrics(run.folder);
    await saveCheckpoint(run.folder, done, state, settings.checkpoint.keep, async (folder) => {
      for (const [name, weights] of trained) await weights.save(join(folder, name));
    });
    saved = done;
    run.update({ step: done });
    onEvent?.({ type: "checkpoint", step: done });
  }

  async function evaluate(step: number, stop?: AbortSignal): Promise<Evaluation | undefined> {
    if (evaluation.plays.length === 0) return undefined;
    const episodes = await playEvaluation(
      gym,
      { policy: evaluationChat(models.actor, evaluation.settings), judge: models.judge },
      evaluation.plays,
      evaluation.settings,
      stop,
    );
    writeEpisodes(
      run.folder,
      "eval",
      step,
      step === settings.steps ? episodes : worthKeeping(episodes, settings.episodes.keep),
    );
    warnOfUnscored(episodes);
    return { metrics: summarise(episodes), episodes };
  }

  async function runStep(stage: Plan["stages"][number], step: number): Promise<void> {
    const began = performance.now();
    const now = settingsAt(stage.settings, step - stage.after, stage.steps);
    const episodes = await stage.source.play(models, step, now, state.gym, signal);
    writeEpisodes(
      run.folder,
      "step",
      step,
      worthKeeping(episodes, step % settings.episodes.every === 0 ? settings.episodes.keep : 0),
    );
    checkUnscored(episodes, settings.guard.maxUnscored);
    warnOfUnscored(episodes);
    const lesson = await stage.source.lesson(models, step, now, episodes);
    signal?.throwIfAborted();

    learning = true;
    const learned = await update(lesson, models, now, deriveSeed(settings.seed, "minibatches", step));
    if (gym.state && episodes.length > 0) {
      state.gym = JSON.parse(JSON.stringify(gym.state.update(state.gym, episodes, now.gym)));
    }
    const warnings = diagnose(state.streaks, episodes, lesson.signal, now, step);
    const seconds = Math.round(performance.now() - began) / 1000;
    // This evaluation belongs to the step's line of metrics, so a stop waits for it.
    const tested = step === settings.steps || step % settings.eval.every === 0 ? await evaluate(step) : undefined;
    const prefixed = Object.entries(tested?.metrics ?? {}).map(([name, value]) => [`eval/${name}`, value]);
    const own = { step, stage: stage.name };
    const metrics: StepMetrics = {
      ...own,
      ...(episodes.length > 0 && summarise(episodes)),
      ...lesson.metrics,
      ...learned,
      seconds,
      ...Object.fromEntries(prefixed),
      ...own,
    };
    appendMetrics(run.folder, metrics);
    [done, learning] = [step, false];

    onEvent?.({ type: "step", step, metrics, episodes });
    if (tested) onEvent?.({ type: "eval", step, ...tested });
    for (const message of warnings) onEvent?.({ type: "warning", message });
    if (step % settings.checkpoint.every === 0 || step === settings.steps) await save();
  }

  try {
    const baseline = done === 0 ? await evaluate(0, signal) : undefined;
    if (baseline) {
      run.update({ baseline: baseline.metrics });
      onEvent?.({ type: "eval", step: 0, ...baseline });
    }
    for (const stage of plan.stages.filter(({ after, steps }) => after + steps > done)) {
      const { name, after, steps } = stage;
      onEvent?.({
        type: "stage",
        name,
        from: after + 1,
        to: after + steps,
        overrides: Object.fromEntries(stage.overrides),
      });
      while (done < after + steps) {
        await nextTurn();
        signal?.throwIfAborted();
        await runStep(stage, done + 1);
      }
    }
    run.update({ status: "done", step: done, result: finalEvaluation(run.folder) });
  } catch (error) {
    if (signal?.aborted && error === signal.reason) {
      await save();
      run.update({ status: "stopped" });
      return;
    }
    // Whole steps are worth keeping, but the first failure is the one to report.
    if (!learning) await save().catch(() => undefined);
    throw error;
  }
}

function finalEvaluation(run: string): Metrics | undefined {
  const tested = Object.entries(readMetrics(run).at(-1) ?? {}).filter(([name]) => name.startsWith("eval/"));
  return tested.length > 0
    ? (Object.fromEntries(tested.map(([name, value]) => [name.slice("eval/".length), value])) as Metrics)
    : undefined;
}
