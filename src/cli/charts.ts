/** Small charts in text. */
import { mean, range } from "../common/numbers.js";
import { figure } from "./output.js";

const BLOCKS = " ▁▂▃▄▅▆▇█";

function duration(seconds: number): string {
  const [minutes, rest] = [Math.floor(Math.round(seconds) / 60), Math.round(seconds) % 60];
  const two = (n: number) => String(n).padStart(2, "0");
  return minutes < 60 ? `${minutes}:${two(rest)}` : `${Math.floor(minutes / 60)}:${two(minutes % 60)}:${two(rest)}`;
}

export function bar(share: number, width: number): string {
  const filled = Math.round(width * Math.min(1, share));
  return "█".repeat(filled) + "░".repeat(width - filled);
}

/** `did` of them took `seconds`; more may have been done before. */
export function pace(done: number, total: number, did: number, seconds: number, unit: string): string {
  if (did === 0) return "";
  const rate =
    did >= seconds
      ? `${figure(Number((did / seconds).toPrecision(2)))} ${unit}s/s`
      : `${(seconds / did).toFixed(1)} s/${unit}`;
  return `${rate}, ${duration(((total - done) * seconds) / did)} left`;
}

/** `points` are [step, value]. The whole run of `steps` spans `width` columns, which fill as it goes on. */
export function curve(
  points: readonly [number, number][],
  steps: number,
  width: number,
  height: number,
): { rows: string[]; low: number; high: number } {
  const columns = Math.min(width, steps);
  const buckets = range(columns).map((): number[] => []);
  for (const [step, value] of points) buckets[Math.max(0, Math.ceil((step * columns) / steps) - 1)].push(value);
  const values: number[] = [];
  for (const bucket of buckets.slice(0, buckets.findLastIndex(({ length }) => length > 0) + 1)) {
    values.push(bucket.length > 0 ? mean(bucket) : (values.at(-1) ?? points[0][1]));
  }
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const levels = values.map((value) => 1 + Math.round(((8 * height - 1) * (value - low)) / (high - low || 1)));
  const rows = range(height).map((row) =>
    levels
      .map((level) => BLOCKS[Math.max(0, Math.min(8, level - 8 * (height - 1 - row)))])
      .join("")
      .padEnd(columns),
  );
  return { rows, low, high };
}
