/**
 * One writer for each run. Every contender leaves a file named after itself and then looks for others, so two can
 * never both win, and the file of a dead process holds nobody up.
 */
import { randomBytes } from "node:crypto";
import { readdirSync, rmSync, statSync, utimes, writeFileSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { InputError } from "../common/errors.js";
import { writing } from "../common/files.js";
import { isRunning, startTime } from "../common/process.js";

const LOCK = /^\.lock\.([\w-]*)\.(\d+)\.(\d+)\.\w+$/;
const HOST = hostname().replace(/[^\w-]/g, "-");
/** A process on another machine cannot be looked up, so each touches its file this often. */
const HEARTBEAT_MS = 10_000;

export function isLock(name: string): boolean {
  return LOCK.test(name);
}

function holder(folder: string, name: string): string | undefined {
  const [, host, pid, started] = LOCK.exec(name) as RegExpExecArray;
  if (host === HOST) return isRunning(Number(pid), started) ? `process ${pid}` : undefined;
  const touched = statSync(join(folder, name), { throwIfNoEntry: false })?.mtimeMs ?? 0;
  return Date.now() - touched < 6 * HEARTBEAT_MS ? `process ${pid} on ${host}` : undefined;
}

/** Returns the function that unlocks. */
export function lock(folder: string): () => void {
  const own = `.lock.${HOST}.${process.pid}.${startTime(process.pid)}.${randomBytes(4).toString("hex")}`;
  const file = join(folder, own);
  writing(folder, () => writeFileSync(file, ""));
  for (const name of readdirSync(folder).filter((name) => isLock(name) && name !== own)) {
    const other = holder(folder, name);
    rmSync(other ? file : join(folder, name), { force: true });
    if (other) throw new InputError(`${folder} is in use by ${other}. Stop it first, or wait for it to end.`);
  }
  const heartbeat = setInterval(() => utimes(file, new Date(), new Date(), () => undefined), HEARTBEAT_MS).unref();
  return () => {
    clearInterval(heartbeat);
    rmSync(file, { force: true });
  };
}
