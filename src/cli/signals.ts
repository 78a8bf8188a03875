import { constants } from "node:os";

const controller = new AbortController();
/** npm passes Ctrl-C on to a child that the terminal has already signalled, so one key press can arrive twice. */
const ECHO_MS = 1000;

/** `exitCode` is set once a signal has come. */
export const stopping: { signal: AbortSignal; exitCode?: number } = { signal: controller.signal };

/** From now on, Ctrl-C and SIGTERM abort the returned signal. A second one ends the process at once. */
export function stopOnSignals(onStop: () => void): AbortSignal {
  let first: number | undefined;
  for (const name of ["SIGINT", "SIGTERM"] as const) {
    process.on(name, () => {
      stopping.exitCode = 128 + constants.signals[name];
      if (first !== undefined && Date.now() - first > ECHO_MS) process.exit(stopping.exitCode);
      if (first !== undefined) return;
      first = Date.now();
      onStop();
      controller.abort();
    });
  }
  return controller.signal;
}
