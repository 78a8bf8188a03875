#!/usr/bin/env node
/** The `rollcraft` command. Exit status: 0 done, 1 failed, 2 wrong input, and 128 plus the signal when stopped. */
import { Command, CommanderError } from "commander";
import { codeOf, InputError, RollcraftError } from "../common/errors.js";
import { VERSION } from "../common/version.js";
import { addCompare } from "./compare.js";
import { addDoctor } from "./doctor.js";
import { addEval } from "./eval.js";
import { addModelCommands } from "./model.js";
import { printable } from "./output.js";
import { addPapers } from "./papers.js";
import { addPlay } from "./play.js";
import { stopping } from "./signals.js";
import { addTrain } from "./train.js";

const program = new Command("rollcraft")
  .description("Train language-model agents by reinforcement learning, and see whether the reward deserves trust.")
  .version(VERSION)
  .option("--json", "print one JSON document, and nothing else, on standard output")
  .configureHelp({ showGlobalOptions: true })
  .exitOverride()
  .hook("preAction", (command) => {
    // What a gym logs must not get into the document.
    if (command.opts().json) process.stdout.write = process.stderr.write.bind(process.stderr);
  });
for (const add of [addTrain, addEval, addPlay, addCompare, addModelCommands, addPapers, addDoctor]) add(program);

function exitCodeFor(error: unknown): number {
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2;
  if (stopping.exitCode !== undefined && error === stopping.signal.reason) return stopping.exitCode;
  // Anything but our own errors and the system's is a fault in the code, whose stack is what its author needs.
  const expected = error instanceof RollcraftError || (error instanceof Error && "syscall" in error);
  const text =
    expected && !process.env.ROLLCRAFT_DEBUG ? error.message : ((error as Error | undefined)?.stack ?? String(error));
  process.stderr.write(`error: ${printable(text)}\n`);
  return error instanceof InputError ? 2 : 1;
}

for (const stream of [process.stdout, process.stderr]) {
  stream.on("error", (error) => {
    // A closed pipe, as after `| head`, is no reason to lose a run.
    if (codeOf(error) !== "EPIPE" && stream === process.stdout) process.exitCode = 1;
  });
}
const flush = [process.stdout, process.stderr].map((stream) => stream.write.bind(stream));
try {
  await program.parseAsync();
  process.exitCode ??= stopping.exitCode;
} catch (error) {
  process.exitCode = exitCodeFor(error);
}
// A gym that hung may have left timers or sockets that would keep the process alive.
await Promise.all(flush.map((write) => new Promise((resolve) => write("", resolve))));
process.exit();
