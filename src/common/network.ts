import { messageOf } from "./errors.js";

/** fetch says only that it failed; the reason is in the cause. */
export function networkProblem(error: unknown): string {
  return messageOf((error as Error).cause ?? error);
}

/** How many milliseconds a server asks us to wait, as seconds or as a date. */
export function retryAfter(response: Response): number | undefined {
  const value = response.headers.get("retry-after") ?? "";
  const wait = /^\d+$/.test(value) ? 1000 * Number(value) : Date.parse(value) - Date.now();
  return Number.isNaN(wait) ? undefined : wait;
}
