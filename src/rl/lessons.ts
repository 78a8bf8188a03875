/** What one step learns from: rows, and the loss to apply to them. */
import { InputError, messageOf } from "../common/errors.js";
import type { Loss, Row, TrainingRow, Weights } from "../engine/contract.js";
import { type Episode, isScored } from "../episode/episode.js";
import type { Metrics } from "../episode/summary.js";
import type { Values } from "./algorithms/algorithm.js";
import { grpo } from "./algorithms/grpo.js";
import { ppo } from "./algorithms/ppo.js";
import { reinforce } from "./algorithms/reinforce.js";
import { demonstrationRows } from "./algorithms/sft.js";
import type { Demonstration } from "./demonstrations.js";
import type { Models } from "./models.js";
import { rowsOf, targetCount, tokenWeights, withColumns } from "./rows.js";
import type { Settings, StepSettings } from "./settings.js";

export interface Lesson {
  /** Their weights are for the batch as a whole. */
  rows: TrainingRow[];
  loss: Loss;
  /** For a critic with weights of its own. */
  criticLoss?: Loss;
  metrics: Metrics;
  /** Whether any episode was better or worse than another. */
  signal: boolean;
}

const ALGORITHMS = { reinforce, ppo, grpo };

async function estimateValues(
  critic: Weights,
  episodes: readonly Episode[],
  rows: readonly Row[][],
): Promise<Values[]> {
  // A value belongs to the context before a target, so any token can stand after the next prompt. One that no longer
  // fits the context would have ended the episode, and is worth nothing.
  const after = episodes.map(({ next }): Row[] =>
    next?.length && next.length < critic.context ? [{ tokens: [...next, 0], targets: [next.length] }] : [],
  );
  const scores = await critic.score(
    rows.flatMap((own, i) => [...own, ...after[i]]),
    "values",
  );
  let at = 0;
  return rows.map((own, i) => {
    const tokens = scores.slice(at, at + own.length).flat();
    at += own.length + after[i].length;
    return { tokens, next: after[i].length > 0 ? scores[at - 1][0] : 0 };
  });
}

export async function policyLesson(
  played: readonly Episode[],
  { actor, critic, reference }: Models,
  settings: StepSettings,
): Promise<Lesson> {
  const algo = settings.algo as keyof typeof ALGORITHMS;
  const { low, high, entropy, kl, value, valueClip, average } = settings.loss;
  const episodes = played.filter((episode) => isScored(episode) && episode.turns.length > 0);
  const sampled = episodes.map(rowsOf);
  const values = algo === "ppo" ? await estimateValues(critic as Weights, episodes, sampled) : [];
  const { advantages, returns, metrics } = ALGORITHMS[algo](episodes, settings.advantage, values);
  const weights = tokenWeights(sampled.map(targetCount), average);
  let rows = sampled.flatMap((own, i) =>
    withColumns(own, weights[i], { advantages: advantages[i], values: values[i]?.tokens, returns: returns?.[i] }),
  );
  const informative = rows.filter((row) => row.advantages?.some((advantage) => advantage !== 0));
  // Rows without an advantage have no gradient then, though they still count in the weights of the others.
  if (algo !== "ppo" && !entropy && !kl) rows = informative;
  if (kl) {
    const scores = await (reference as Weights).score(rows);
    for (const [i, row] of rows.entries()) row.reference = scores[i];
  }
  const valueLoss = algo === "ppo" ? { weight: value, clip: valueClip ?? undefined } : undefined;
  return {
    rows,
    loss: { kind: "policy", low, high, entropy, kl, value: critic === actor ? valueLoss : undefined },
    criticLoss: valueLoss && critic !== actor ? { kind: "value", ...valueLoss } : undefined,
    metrics,
    signal: informative.length > 0,
  };
}

export function rowsOfDemonstration(
  { conversations, where }: Demonstration,
  actor: Weights,
  { sampling }: Pick<Settings, "sampling">,
): Row[] {
  try {
    return conversations.flatMap((conversation) => demonstrationRows(conversation, actor, sampling.template));
  } catch (error) {
    throw error instanceof InputError ? new InputError(`${where}: ${messageOf(error)}`) : error;
  }
}

export function imitationLesson(
  demonstrations: readonly Demonstration[],
  actor: Weights,
  settings: StepSettings,
): Lesson {
  const taught = demonstrations
    .map((demonstration) => rowsOfDemonstration(demonstration, actor, settings))
    .filter((rows) => rows.length > 0);
  const weights = tokenWeights(taught.map(targetCount), settings.loss.average);
  const rows = taught.flatMap((own, i) => own.map((row) => ({ ...row, weights: row.targets.map(() => weights[i]) })));
  return { rows, loss: { kind: "cross-entropy" }, metrics: { demonstrations: taught.length }, signal: rows.length > 0 };
}
