/** metrics.jsonl and episodes/. */
import { appendFileSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, truncateSync } from "node:fs";
import { join } from "node:path";
import { flush, parseJson, readText, replaceFile, writing } from "../common/files.js";
import { parse } from "../common/schema.js";
import { type Episode, episodeSchema } from "../episode/episode.js";
import type { Metrics } from "../episode/summary.js";
import { numbered } from "./checkpoints.js";

export type StepMetrics = { step: number; stage?: string } & Record<string, Metrics[string] | string | undefined>;

const metricsFile = (run: string) => join(run, "metrics.jsonl");

export function appendMetrics(run: string, metrics: StepMetrics): void {
  writing(metricsFile(run), () => appendFileSync(metricsFile(run), `${JSON.stringify(metrics)}\n`));
}

/** Call before a checkpoint, which must never be ahead of the metrics on the disk. */
export function flushMetrics(run: string): void {
  writing(metricsFile(run), () => flush(metricsFile(run)));
}

/** A last line without its end was cut short by a crash, or is being written. */
function wholeLines(text: string): string[] {
  return text.split("\n").slice(0, -1);
}

export function readMetrics(run: string): StepMetrics[] {
  const file = metricsFile(run);
  const lines = existsSync(file) ? wholeLines(readText(file)) : [];
  return lines.flatMap((line, i) => (line.trim() ? [parseJson(line, `${file}, line ${i + 1}`) as StepMetrics] : []));
}

/** `step` holds training episodes, and `eval` those of an evaluation after that step. */
export function writeEpisodes(run: string, kind: "step" | "eval", step: number, episodes: readonly Episode[]): void {
  if (episodes.length === 0) return;
  writing(run, () => mkdirSync(join(run, "episodes"), { recursive: true }));
  replaceFile(
    join(run, "episodes", `${numbered(kind, step)}.jsonl`),
    episodes.map((episode) => `${JSON.stringify(episode)}\n`).join(""),
  );
}

/** In the order of their steps. */
export function episodeFiles(run: string): string[] {
  const folder = join(run, "episodes");
  const names = existsSync(folder) ? readdirSync(folder).filter((name) => /^(step|eval)-\d+\.jsonl$/.test(name)) : [];
  return names.sort((a, b) => stepOf(a) - stepOf(b) || b.localeCompare(a)).map((name) => join(folder, name));
}

export function stepOf(file: string): number {
  return Number(/(\d+)\.jsonl$/.exec(file)?.[1]);
}

export function readEpisodes(file: string): Episode[] {
  return readText(file)
    .split("\n")
    .flatMap((line, i) => {
      const where = `${file}, line ${i + 1}`;
      return line.trim() ? [parse(episodeSchema, parseJson(line, where), where)] : [];
    });
}

/** Drops what was logged after `step`, since those steps will run again. */
export function rewind(run: string, step: number): void {
  for (const file of episodeFiles(run)) if (stepOf(file) > step) rmSync(file);
  rewindMetrics(run, step);
}

export function rewindMetrics(run: string, step: number): void {
  const file = metricsFile(run);
  if (!existsSync(file)) return;
  const lines = wholeLines(readFileSync(file, "latin1"));
  const lastKept = lines.findLastIndex((line) => Number(/"step": ?(\d+)/.exec(line)?.[1]) <= step);
  const bytes = lines.slice(0, lastKept + 1).reduce((total, line) => total + line.length + 1, 0);
  writing(file, () => truncateSync(file, bytes));
}
