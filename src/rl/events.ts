import type { Episode } from "../episode/episode.js";
import type { Metrics } from "../episode/summary.js";
import type { DownloadProgress } from "../model/download.js";
import type { StepMetrics } from "../run/logs.js";
import type { Settings } from "./settings.js";

/** Progress of a run. More kinds may come, so ignore those you do not know. */
export type RunEvent =
  | ({ type: "download" } & DownloadProgress)
  /** `step` is the last one that was already done. */
  | { type: "start"; run: string; step: number; settings: Settings; engine: string }
  | { type: "stage"; name: string; from: number; to: number; overrides: Record<string, unknown> }
  | { type: "step"; step: number; metrics: StepMetrics; episodes: readonly Episode[] }
  /** At step 0, it is the baseline. */
  | { type: "eval"; step: number; metrics: Metrics; episodes: readonly Episode[] }
  /** Of an evaluation by itself. */
  | { type: "progress"; done: number; total: number }
  | { type: "checkpoint"; step: number }
  | { type: "warning"; message: string };

export interface Observer {
  onEvent?(event: RunEvent): void;
  /** Stops the work. A run saves first, and can be resumed. */
  signal?: AbortSignal;
}
