/** Shows a run's events: a live panel on a terminal, and plain lines elsewhere. */
import { formatBytes, range } from "../common/numbers.js";
import type { Episode } from "../episode/episode.js";
import { scoreName } from "../rl/evaluation.js";
import type { RunEvent } from "../rl/events.js";
import type { Settings } from "../rl/settings.js";
import { readInfo } from "../run/info.js";
import { readMetrics, type StepMetrics } from "../run/logs.js";
import { bar, curve, pace } from "./charts.js";
import { figure, oneLine } from "./output.js";
import type { Screen } from "./screen.js";

type Event<Type> = Extract<RunEvent, { type: Type }>;

const REDRAW_MS = 100;
/** The shares among a step's metrics that are worth a curve, if the gym has them. */
const SHARES = ["valid", "success"];

/** Spread evenly over the batch, and so neither the best nor the worst. */
function someReplies(episodes: readonly Episode[], count: number): string[] {
  const turns = episodes.flatMap((episode) => episode.turns);
  const shown = Math.min(count, turns.length);
  return range(shown).map((i) => turns[Math.floor((i * turns.length) / shown)].reply);
}

function quote(reply: string, width: number): string {
  return `"${oneLine(reply, width)}"`;
}

function trainingView(
  screen: Screen,
  { run, step: resumedAt, settings }: Event<"start">,
  score: string | undefined,
): (event: Event<"step">) => void {
  const { steps, report }: Settings = settings;
  const history = readMetrics(run);
  const began = Date.now();
  let drawn = 0;

  function shownMetrics(): [label: string, key: string][] {
    const has = (key: string) => history.some((metrics) => typeof metrics[key] === "number");
    const tested = scoreName(score, has("eval/success") ? { success: 0 } : {});
    const keys = [has("reward") ? "reward" : "loss", ...SHARES, `eval/${tested}`];
    return keys.filter(has).map((key) => [key.replace("/", " "), key]);
  }
  const format = (key: string, value: number) =>
    SHARES.some((name) => key.endsWith(name)) ? `${Math.round(100 * value)}%` : figure(value);

  function panel(metrics: StepMetrics, speed: string, replies: string[]): string[] {
    const width = Math.max(10, Math.min(60, screen.width - 30));
    const charts = shownMetrics().flatMap(([label, key], i) => {
      const points = history.flatMap((one): [number, number][] =>
        typeof one[key] === "number" ? [[one.step, one[key]]] : [],
      );
      const { rows, low, high } = curve(points, steps, width, i === 0 ? 5 : 2);
      const side = (row: number) => (row === 0 ? format(key, high) : row === rows.length - 1 ? format(key, low) : "");
      const left = [label, format(key, points[points.length - 1][1])];
      return rows.map((line, row) => `${(left[row] ?? "").padEnd(13)}${row === 0 ? "┬" : "│"}${line} ${side(row)}`);
    });
    const long = replies.some((reply) => reply.length > 24);
    const said = long
      ? replies.map((reply) => quote(reply, screen.width - 16))
      : range(Math.ceil(replies.length / 3)).map((row) =>
          replies
            .slice(3 * row, 3 * row + 3)
            .map((reply) => quote(reply, 24).padEnd(21))
            .join(" "),
        );
    return [
      `${String(metrics.stage).padEnd(13)}${bar(metrics.step / steps, Math.max(5, width - 28))} ${metrics.step}/${steps}  ${speed}`,
      ...charts,
      ...said.map((line, row) => `${(row === 0 ? "replies" : "").padEnd(13)}${line}`),
    ];
  }

  return ({ step, metrics, episodes }) => {
    history.push(metrics);
    const now = Date.now();
    const speed = pace(step, steps, step - resumedAt, (now - began) / 1000, "step");
    if (screen.live) {
      if (now - drawn < REDRAW_MS && step < steps) return;
      screen.show(panel(metrics, speed, someReplies(episodes, report.replies)));
    } else {
      const due = step % report.every === 0;
      if (!due && step !== resumedAt + 1 && step < steps && now - drawn < 10_000) return;
      const values = shownMetrics().flatMap(([label, key]) =>
        typeof metrics[key] === "number" ? `${label} ${format(key, metrics[key])}` : [],
      );
      screen.log([`step ${step}/${steps}`, ...values, `(${speed})`].join("  "));
      const replies = due ? someReplies(episodes, report.replies) : [];
      if (replies.length > 0) screen.log(`  replies: ${replies.map((reply) => quote(reply, 100)).join(" ")}`);
    }
    drawn = now;
  };
}

/** For work that is a count: a download, or an evaluation. Plain lines come at each tenth. */
function counterView(
  screen: Screen,
): (name: string, done: number, total: number, describe: (seconds: number) => string) => void {
  let current = { name: "", began: 0, tenth: 0, drawn: 0 };
  return (name, done, total, describe) => {
    const now = Date.now();
    if (name !== current.name) current = { name, began: now, tenth: 0, drawn: 0 };
    const line = () =>
      `${name}  ${screen.live ? `${bar(done / total, 24)} ` : ""}${describe((now - current.began) / 1000)}`;
    const tenth = Math.floor((10 * done) / total);
    if (done >= total) screen.show([]);
    if (done >= total || (!screen.live && tenth > current.tenth)) screen.log(line());
    else if (now - current.drawn > REDRAW_MS) {
      screen.show([line()]);
      current.drawn = now;
    }
    current.tenth = tenth;
  };
}

export function createProgress(screen: Screen): (event: RunEvent) => void {
  const counter = counterView(screen);
  let onStep: ((event: Event<"step">) => void) | undefined;
  let staged = false;
  let score: string | undefined;
  return (event) => {
    if (event.type === "step") onStep?.(event);
    else if (event.type === "warning") screen.log(`warning: ${event.message}`);
    else if (event.type === "start") {
      const { run, step, settings, engine } = event;
      screen.keep();
      screen.log(
        `${step > 0 ? `Resuming ${run} after step ${step}` : `Training in ${run}`}: model ${settings.model}, seed ${settings.seed}, ${settings.steps} steps\n${engine}`,
      );
      ({ score } = readInfo(run).gym);
      onStep = trainingView(screen, event, score);
      staged = settings.stages.length > 0;
    } else if (event.type === "eval" && event.step === 0) {
      const name = scoreName(score, event.metrics);
      screen.log(`Before training: ${name} ${figure(event.metrics[name])}`);
    } else if (event.type === "stage" && staged) {
      const overrides = Object.entries(event.overrides).map(([key, value]) => `${key}=${JSON.stringify(value)}`);
      screen.log(
        `Stage ${event.name}, steps ${event.from} to ${event.to}${overrides.length > 0 ? `, overrides ${overrides.join(" ")}` : ""}`,
      );
    } else if (event.type === "download") {
      const { file, bytes, total } = event;
      const left = (seconds: number) =>
        pace(bytes / 1e6, (total ?? 0) / 1e6, seconds > 0.5 && total ? bytes / 1e6 : 0, seconds, "megabyte");
      counter(`Downloading ${file}`, bytes, total ?? Number.POSITIVE_INFINITY, (seconds) =>
        `${formatBytes(bytes)}${total ? ` of ${formatBytes(total)}` : ""}  ${left(seconds)}`.trim(),
      );
    } else if (event.type === "progress") {
      counter(
        "Evaluating",
        event.done,
        event.total,
        (seconds) => `${event.done}/${event.total}  ${pace(event.done, event.total, event.done, seconds, "episode")}`,
      );
    }
  };
}
