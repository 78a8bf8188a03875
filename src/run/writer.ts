/** The one writer of a run folder. */
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { InputError, messageOf } from "../common/errors.js";
import { cannotRead, checkVacant, hashFile, writing } from "../common/files.js";
import { VERSION } from "../common/version.js";
import { isRun, RUN_FILE, RUN_FORMAT, type RunInfo, readInfo, writeInfo } from "./info.js";
import { isLock, lock } from "./lock.js";

export interface RunWriter {
  readonly folder: string;
  readonly info: RunInfo;
  update(changes: Partial<RunInfo>): void;
  /** Runs `job`, records its failure if it fails, and gives up the folder. */
  within<T>(job: () => Promise<T>): Promise<T>;
}

/** What a process that was killed while making the folder leaves does not count. */
export function checkNewRun(folder: string): void {
  const advice = isRun(folder) ? ", or go on with: rollcraft resume" : "";
  checkVacant(folder, (name) => isLock(name) || name === `${RUN_FILE}.partial`, advice && `${advice} ${folder}`);
}

/** The first of runs/NAME-1, runs/NAME-2 and so on that does not exist. */
export function freeFolder(name: string): string {
  for (let number = 1; ; number++) {
    const folder = join("runs", `${name.replace(/[^\p{L}\p{N}_-]+/gu, "-")}-${number}`);
    if (!existsSync(folder)) return folder;
  }
}

export function hashInput(file: string): string {
  try {
    return hashFile(file);
  } catch (error) {
    throw cannotRead(file, error);
  }
}

function openWriter(folder: string, start: () => RunInfo): RunWriter {
  const unlock = lock(folder);
  let info: RunInfo;
  try {
    info = start();
  } catch (error) {
    unlock();
    throw error;
  }
  const writer: RunWriter = {
    folder,
    info,
    update: (changes) => writeInfo(folder, Object.assign(info, changes)),
    async within(job) {
      try {
        return await job();
      } catch (error) {
        try {
          if (info.status === "running") writer.update({ status: "failed", error: messageOf(error) });
        } catch {
          // The first failure, often a full disk, is the one to report.
        }
        throw error;
      } finally {
        unlock();
      }
    },
  };
  return writer;
}

export type NewRun = Pick<RunInfo, "kind" | "gym" | "seed" | "settings" | "models"> & { dataFiles: readonly string[] };

export function createRun(folder: string, { dataFiles, ...given }: NewRun): RunWriter {
  checkNewRun(folder);
  writing(folder, () => mkdirSync(folder, { recursive: true }));
  return openWriter(folder, () => {
    checkNewRun(folder);
    const inputs = Object.fromEntries(dataFiles.map((file) => [file, hashInput(file)]));
    const info: RunInfo = { format: RUN_FORMAT, version: VERSION, status: "running", step: 0, ...given, inputs };
    writeInfo(folder, info);
    return info;
  });
}

export function reopenRun(folder: string): RunWriter {
  readInfo(folder);
  return openWriter(folder, () => readInfo(folder));
}

/** A run that went on with other data would be neither the old experiment nor a new one. */
export function checkInputs({ inputs }: RunInfo): void {
  const changed = Object.keys(inputs).find((file) => hashInput(file) !== inputs[file]);
  if (changed) {
    throw new InputError(
      `${changed} has changed since the run began. Put it back as it was, or start a new run with this one as its --model.`,
    );
  }
}
