import type { Command } from "commander";
import { formatBytes } from "../common/numbers.js";
import { VERSION } from "../common/version.js";
import { inspectMachine } from "../engine/local/inspect.js";
import { print, table } from "./output.js";

const GET_COMPILER: Record<string, string> = {
  darwin: "run xcode-select --install",
  win32: "install MinGW-w64 or LLVM",
  linux: "install gcc or clang (on Debian and Ubuntu: apt install gcc)",
};

export function addDoctor(program: Command): void {
  program
    .command("doctor")
    .description("check the device and the kernels, and say how to get what is missing")
    .action(async (_flags, command: Command) => {
      const machine = await inspectMachine();
      const { ggml, device, threads, memory, kernels, kernelProblem } = machine;
      const advice =
        kernelProblem &&
        `The stock ops give the same results, but training takes two to three times as long. For the tuned kernels, ${GET_COMPILER[process.platform]}, or set CC to a C compiler.`;
      const rows = [
        ["rollcraft", `${VERSION} on Node ${process.versions.node}, ${process.platform} ${process.arch}`],
        ["engine", `ggml ${ggml}; a test product came out right`],
        ["device", `CPU: ${device}, ${threads} threads. GPUs are not used.`],
        ["memory", `up to ${formatBytes(memory)}`],
        ["kernels", kernelProblem ? `stock, because ${kernelProblem}` : kernels],
      ];
      print(command, { version: VERSION, node: process.versions.node, ...machine, advice }, () =>
        [table(rows), advice ?? []].flat().join("\n"),
      );
    });
}
