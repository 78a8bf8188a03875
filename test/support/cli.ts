import { spawn } from "node:child_process";
import { join } from "node:path";
import { ROOT } from "./files.js";

export const BIN = join(ROOT, "dist/cli/main.js");

/** Starts a program. `done` resolves with its exit status and what it printed. */
export function start(command, args, { input = "", env, ...options } = {}) {
  const child = spawn(command, args, { ...options, env: { ...process.env, ...env } });
  const printed = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      printed[name] += text;
    });
  }
  child.stdin.on("error", () => undefined).end(input);
  const done = new Promise((resolve, reject) =>
    child.on("error", reject).on("close", (status) => resolve({ status, ...printed })),
  );
  return { child, done };
}

export const startCli = (args, options) => start(process.execPath, [BIN, ...args], options);
export const cli = (args, options) => startCli(args, options).done;

export async function succeed(command, args, options) {
  const { status, stdout, stderr } = await start(command, args, options).done;
  if (status !== 0) throw new Error(`${command} ${args.join(" ")} exited with ${status}:\n${stderr.slice(-4000)}`);
  return stdout;
}

export const cliJson = async (args, options) =>
  JSON.parse(await succeed(process.execPath, [BIN, ...args, "--json"], options));

/** A Paperclip whose steps take a few milliseconds. */
export const QUICK = ["--threads", "1", "--set", "batch.tasks=4", "--set", "gym.steps=15", "--set", "tiny.width=12"];
