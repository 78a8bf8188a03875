/** Runs side by side. Those that differ only in their seed count as one experiment. */
import { existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { join } from "node:path";
import { deviation, mean } from "../common/numbers.js";
import { scoreName } from "../rl/evaluation.js";
import { flatten } from "../rl/layers.js";
import { isRun, type RunInfo, readInfo } from "../run/info.js";

export interface Experiment {
  /** Only the settings in which the experiments differ. */
  settings: Record<string, unknown>;
  /** The metric that the scores are of. */
  metric: string;
  runs: {
    run: string;
    seed: number;
    status: RunInfo["status"];
    baseline: number | null;
    /** Null if the run is unfinished or has no evaluation. */
    score: number | null;
    /** The episodes that the score leaves out. */
    unscored: number;
  }[];
  mean: number | null;
  /** Over the seeds, with n − 1. Null for fewer than two. */
  deviation: number | null;
}

/** Beside the seed, these change at most the rounding of what is learned. */
const INCIDENTAL = /^((seed|threads|kernels|memory|microBatch|eval\.every)$|(checkpoint|episodes|report)\.)/;

/** A folder of runs, as `--seeds` makes, stands for all of them. */
function expand(path: string): string[] {
  if (isRun(path) || !existsSync(path) || !statSync(path).isDirectory()) return [path];
  const inside = readdirSync(path)
    .sort((a, b) => a.localeCompare(b, "en", { numeric: true }))
    .map((name) => join(path, name))
    .filter(isRun);
  return inside.length > 0 ? inside : [path];
}

function describe({ gym, settings }: RunInfo): Map<string, unknown> {
  const stages = Object.fromEntries((settings.stages as { name: string }[]).map(({ name, ...own }) => [name, own]));
  return new Map([
    ["gym", gym.source ?? gym.name],
    ...flatten({ ...settings, stages }).filter(([key]) => !INCIDENTAL.test(key)),
  ]);
}

export function compare(paths: readonly string[]): { experiments: Experiment[] } {
  const read = paths.flatMap(expand).map((run) => ({ run, info: readInfo(run) }));
  const runs = [
    ...new Map(read.map((one) => [realpathSync(one.run), { ...one, settings: describe(one.info) }])).values(),
  ];
  const keys = [...new Set(runs.flatMap(({ settings }) => [...settings.keys()]))];
  const differing = keys.filter(
    (key) => new Set(runs.map(({ settings }) => JSON.stringify(settings.get(key)))).size > 1,
  );
  const groups = new Map<string, typeof runs>();
  for (const one of runs) {
    const key = JSON.stringify(differing.map((name) => one.settings.get(name)));
    groups.set(key, [...(groups.get(key) ?? []), one]);
  }
  const experiments = [...groups.values()].map((group): Experiment => {
    const metric = scoreName(group[0].info.gym.score, Object.assign({}, ...group.map(({ info }) => info.result)));
    const rows = group.map(({ run, info }) => ({
      run,
      seed: info.seed,
      status: info.status,
      baseline: info.baseline?.[metric] ?? null,
      score: info.result?.[metric] ?? null,
      unscored: info.result?.unscored ?? 0,
    }));
    const scores = rows.flatMap(({ score }) => score ?? []);
    return {
      settings: Object.fromEntries(differing.map((key) => [key, group[0].settings.get(key) ?? null])),
      metric,
      runs: rows,
      mean: scores.length > 0 ? mean(scores) : null,
      deviation: scores.length > 1 ? deviation(scores) : null,
    };
  });
  return { experiments };
}
