import { readFileSync } from "node:fs";
import { codeOf } from "./errors.js";

/** On Linux: the fields of /proc/PID/stat from the state on. */
function statFields(pid: number): string[] | undefined {
  try {
    const text = readFileSync(`/proc/${pid}/stat`, "utf8");
    return text.slice(text.lastIndexOf(")") + 2).split(" ");
  } catch {
    return undefined;
  }
}

/** Tells a process from a later one with the same id. It is "0" where the system does not say. */
export function startTime(pid: number): string {
  return statFields(pid)?.[19] ?? "0";
}

export function isRunning(pid: number, started = "0"): boolean {
  try {
    process.kill(pid, 0);
  } catch (error) {
    if (codeOf(error) !== "EPERM") return false;
  }
  const fields = statFields(pid);
  return !fields || (fields[0] !== "Z" && (started === "0" || fields[19] === started));
}
