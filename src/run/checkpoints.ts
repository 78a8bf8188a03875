/** Checkpoints appear whole or not at all, and list their files' hashes so that later damage is found. */

import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { z } from "zod";
import { InputError, messageOf, RollcraftError } from "../common/errors.js";
import { cannotWrite, flush, hashFile, jsonText, readJson, rename } from "../common/files.js";
import { isRun, RUN_FORMAT, readInfo } from "./info.js";

const MANIFEST = "checkpoint.json";
const manifestSchema = z.object({
  format: z.literal(RUN_FORMAT),
  step: z.int().positive(),
  /** Whatever else the trainer needs to go on. Randomness and the position in the data follow from the step. */
  state: z.unknown(),
  files: z.record(z.string(), z.string()),
  /** Of the step, the state and the files. */
  checksum: z.string(),
});

export interface Checkpoint {
  folder: string;
  step: number;
  state: unknown;
}

export function numbered(prefix: string, step: number): string {
  return `${prefix}-${String(step).padStart(6, "0")}`;
}

function checksumOf(step: number, state: unknown, files: Record<string, string>): string {
  return createHash("sha256")
    .update(JSON.stringify([step, state, files]))
    .digest("hex");
}

/** The newest first. */
function listCheckpoints(run: string): string[] {
  const folder = join(run, "checkpoints");
  const names = existsSync(folder) ? readdirSync(folder).filter((name) => /^step-\d+$/.test(name)) : [];
  return names.sort((a, b) => Number(b.slice(5)) - Number(a.slice(5))).map((name) => join(folder, name));
}

/** What is wrong with a checkpoint, or its contents. */
function inspect(folder: string): Checkpoint | string {
  try {
    const { step, state, files, checksum } = readJson(join(folder, MANIFEST), manifestSchema);
    if (checksum !== checksumOf(step, state, files)) return `${MANIFEST} does not match its checksum`;
    for (const [name, hash] of Object.entries(files)) {
      if (!existsSync(join(folder, name))) return `${name} is missing`;
      if (hashFile(join(folder, name)) !== hash) return `${name} does not match its checksum`;
    }
    return { folder, step, state };
  } catch (error) {
    return messageOf(error).replace(/\.$/, "");
  }
}

/** Renamed first, so that a crash cannot leave half a checkpoint under a proper name. */
function discard(folder: string): void {
  rename(folder, `${folder}.partial`);
  rmSync(`${folder}.partial`, { recursive: true, force: true });
}

/** `write` fills a folder. Older checkpoints beyond `keep` go only once the new one is safe; 0 keeps all. */
export async function saveCheckpoint(
  run: string,
  step: number,
  state: unknown,
  keep: number,
  write: (folder: string) => Promise<void>,
): Promise<void> {
  const target = join(run, "checkpoints", numbered("step", step));
  const partial = `${target}.partial`;
  try {
    mkdirSync(partial, { recursive: true });
    await write(partial);
    const names = readdirSync(partial, { recursive: true, encoding: "utf8" }).sort();
    const plain = names.filter((name) => statSync(join(partial, name)).isFile());
    const files = Object.fromEntries(plain.map((name) => [name.replaceAll("\\", "/"), hashFile(join(partial, name))]));
    writeFileSync(
      join(partial, MANIFEST),
      jsonText({ format: RUN_FORMAT, step, state, files, checksum: checksumOf(step, state, files) }),
    );
    for (const name of [...names, MANIFEST, "."]) flush(join(partial, name));
    rename(partial, target);
    flush(dirname(target));
    if (keep > 0) listCheckpoints(run).slice(keep).forEach(discard);
  } catch (error) {
    rmSync(partial, { recursive: true, force: true });
    throw cannotWrite(target, error);
  }
}

/**
 * The newest whole checkpoint, for the writer that resumes. Damaged newer ones are set aside, not deleted. If none is
 * whole, nothing is touched: a run never starts again by itself once it has saved.
 */
export function recoverCheckpoint(run: string, notify: (message: string) => void): Checkpoint | undefined {
  const damaged: [string, string][] = [];
  let whole: Checkpoint | undefined;
  for (const folder of listCheckpoints(run)) {
    const found = inspect(folder);
    if (typeof found !== "string") {
      whole = found;
      break;
    }
    damaged.push([folder, found]);
  }
  const { step } = readInfo(run);
  if (!whole && (damaged.length > 0 || step > 0)) {
    const what =
      damaged.length > 0
        ? `${damaged[0][0]} is damaged (${damaged[0][1]})`
        : `The checkpoint of step ${step} is missing from ${run}`;
    throw new RollcraftError(
      `${what}, and there is no whole checkpoint before it. Restore it from a backup, or train again in a new folder.`,
    );
  }
  for (const [folder, problem] of damaged) {
    let aside = `${folder}.damaged`;
    while (existsSync(aside)) aside += "_";
    rename(folder, aside);
    notify(
      `The checkpoint ${folder} is damaged (${problem}). It is now ${basename(aside)}, and the run goes on from step ${whole?.step}.`,
    );
  }
  if (whole && damaged.length === 0 && whole.step < step) {
    notify(`The checkpoint of step ${step} is missing. The run goes on from step ${whole.step}.`);
  }
  const parent = join(run, "checkpoints");
  for (const name of existsSync(parent) ? readdirSync(parent) : []) {
    if (name.endsWith(".partial")) rmSync(join(parent, name), { recursive: true, force: true });
  }
  return whole;
}

/** The run that `path` is, or that it is a checkpoint of. */
export function runOf(path: string): string | undefined {
  if (isRun(path)) return path;
  const checkpoint = [path, dirname(path)].find((folder) => existsSync(join(folder, MANIFEST)));
  return checkpoint && isRun(join(checkpoint, "..", "..")) ? join(checkpoint, "..", "..") : undefined;
}

/** The checked folder of the actor's weights, if `path` is a run, a checkpoint or a model in one. */
export function actorOf(path: string): string | undefined {
  const inside = existsSync(join(dirname(path), MANIFEST));
  let folder = inside ? dirname(path) : path;
  if (isRun(path)) {
    const { kind } = readInfo(path);
    [folder] = listCheckpoints(path);
    if (!folder) {
      throw new InputError(
        `${path} has no checkpoint: ${kind === "eval" ? "it is an evaluation" : "resume it first"}.`,
      );
    }
  } else if (!existsSync(join(folder, MANIFEST))) return undefined;
  const found = inspect(folder);
  if (typeof found === "string") {
    throw new RollcraftError(
      `The checkpoint ${folder} is damaged (${found}). Resume the run to make it again, or name an earlier checkpoint.`,
    );
  }
  return inside ? path : join(folder, "actor");
}
