/** Results go to standard output. Text from models and files is never allowed to steer the terminal. */
import { stripVTControlCharacters } from "node:util";
import type { Command } from "commander";
import { rewardOf, totalReward } from "../episode/episode.js";
import type { Evaluation } from "../rl/evaluation.js";

/** Taken before `--json` sends everything else to standard error. */
const writeOut = process.stdout.write.bind(process.stdout);

export function printable(text: string): string {
  return stripVTControlCharacters(text)
    .replace(/\r\n/g, "\n")
    .replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, "\ufffd");
}

export function oneLine(text: string, width: number): string {
  const characters = [...printable(text.slice(0, 4 * width)).replace(/\s+/g, " ")];
  return characters.length > width ? `${characters.slice(0, width - 1).join("")}…` : characters.join("");
}

function wantsJson(command: Command): boolean {
  return command.optsWithGlobals().json === true;
}

export function print(command: Command, document: unknown, text: () => string): void {
  writeOut(`${wantsJson(command) ? JSON.stringify(document, null, 2) : printable(text())}\n`);
}

export function figure(value: number | null | undefined): string {
  if (value === null || value === undefined) return "-";
  return String(Number.isInteger(value) ? value : Number(value.toPrecision(Math.abs(value) < 1 ? 3 : 4)));
}

export function table(rows: readonly string[][]): string {
  const widths = rows[0].map((_, column) => rows.reduce((most, row) => Math.max(most, row[column].length), 0));
  return rows
    .map((row) =>
      row
        .map((cell, column) => cell.padEnd(widths[column]))
        .join("  ")
        .trimEnd(),
    )
    .join("\n");
}

/** As it can be pasted into a shell. */
export function quoted(path: string): string {
  const safe = path.startsWith("-") ? `./${path}` : path;
  if (/^[\w./:@+=,-]+$/.test(safe)) return safe;
  return process.platform === "win32" ? `"${safe}"` : `'${safe.replaceAll("'", "'\\''")}'`;
}

/** The words that started this program, for commands that we suggest. */
export function commandName(): string {
  if (process.env.npm_command === "exec" || process.env.npm_lifecycle_event === "start") return "npx rollcraft";
  return /main\.js$/.test(process.argv[1]) ? `node ${quoted(process.argv[1])}` : "rollcraft";
}

export function printEvaluation(command: Command, { metrics, episodes }: Evaluation): void {
  const document = {
    metrics,
    episodes: episodes.map((episode) => ({
      task: episode.task,
      outcome: episode.outcome,
      reward: totalReward(episode),
      stop: episode.stop,
      cause: episode.cause,
      metrics: episode.metrics,
      turns: episode.turns.map((turn, i) => ({
        action: turn.reply,
        // As in training, what the episode earned as a whole goes to its last turn.
        reward:
          episode.outcome === "unscored"
            ? null
            : rewardOf(turn) + (i === episode.turns.length - 1 ? rewardOf(episode) : 0),
        info: turn.info,
      })),
    })),
  };
  print(command, document, () => table(Object.entries(metrics).map(([name, value]) => [name, figure(value)])));
}
