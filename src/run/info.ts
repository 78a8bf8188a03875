/** run.json: what a run is, and how far it got. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { InputError } from "../common/errors.js";
import { jsonText, readJson, replaceFile } from "../common/files.js";

/** Of the run folder as a whole. */
export const RUN_FORMAT = 1;
export const RUN_FILE = "run.json";

const metrics = z.record(z.string(), z.number().nullable());
const infoSchema = z.object({
  format: z.literal(RUN_FORMAT),
  /** Of the package that started the run. */
  version: z.string(),
  kind: z.enum(["train", "eval"]),
  /** `source` loads it again: a built-in name or a module's path. `score` is the metric that counts. */
  gym: z.object({ name: z.string(), source: z.string().optional(), score: z.string().optional() }),
  seed: z.int(),
  settings: z.record(z.string(), z.unknown()),
  /** Exactly what each model's name meant at the start. */
  models: z.record(z.string(), z.string()),
  /** The SHA-256 of each data file. */
  inputs: z.record(z.string(), z.string()),
  /** A run that was killed still says `running`. */
  status: z.enum(["running", "stopped", "failed", "done"]),
  error: z.string().optional(),
  /** The step of the last checkpoint; 0 before the first. */
  step: z.int().nonnegative(),
  /** The evaluations before and after training. */
  baseline: metrics.optional(),
  result: metrics.optional(),
});
export type RunInfo = z.infer<typeof infoSchema>;

export function isRun(folder: string): boolean {
  return existsSync(join(folder, RUN_FILE));
}

export function readInfo(folder: string): RunInfo {
  if (!isRun(folder)) {
    throw new InputError(`${folder} is not a run: it ${existsSync(folder) ? `has no ${RUN_FILE}` : "does not exist"}.`);
  }
  const file = join(folder, RUN_FILE);
  const { format } = readJson(file, z.object({ format: z.int() }));
  if (format > RUN_FORMAT) {
    throw new InputError(`${folder} has format ${format}, and this Rollcraft reads up to ${RUN_FORMAT}. Upgrade it.`);
  }
  return readJson(file, infoSchema);
}

export function writeInfo(folder: string, info: RunInfo): void {
  replaceFile(join(folder, RUN_FILE), jsonText(info));
}
