import type { Command } from "commander";
import { compare } from "../api/compare.js";
import { figure, print, table } from "./output.js";

export function comparisonText({ experiments }: ReturnType<typeof compare>): string {
  const rows = experiments.map(({ settings, metric, runs, mean, deviation }) => [
    runs.length > 1 ? `${runs[0].run} and ${runs.length - 1} more` : runs[0].run,
    `${metric} ${figure(mean)}${deviation === null ? "" : ` ± ${figure(deviation)}`}`,
    runs
      .map(
        ({ seed, status, score, unscored }) =>
          `${seed}: ${status === "done" ? figure(score) : status}${unscored ? ` (${unscored} unscored)` : ""}`,
      )
      .join(", "),
    Object.entries(settings)
      .map(([key, value]) => `${key}=${JSON.stringify(value)}`)
      .join(" "),
  ]);
  return table([
    ["runs", "mean ± deviation", "by seed", experiments.length > 1 ? "settings that differ" : ""],
    ...rows,
  ]);
}

export function addCompare(program: Command): void {
  program
    .command("compare")
    .description("put final scores side by side, with the spread over seeds and the settings that differ")
    .argument("<run...>", "run folders, or folders of runs")
    .action((runs: string[], _flags, command: Command) => {
      const comparison = compare(runs);
      print(command, comparison, () => comparisonText(comparison));
    });
}
