import { readFileSync } from "node:fs";
import { join } from "node:path";
import { singleTurn, train } from "../../src/index.js";
import { fresh, jsonLines } from "./files.js";

export const OPPOSITES = { hot: "cold", up: "down", yes: "no" };

/** Small enough for the tiny model to learn in a second. */
export function opposites(changes = {}) {
  const tasks = (split) =>
    Object.keys(OPPOSITES).map((word) => ({
      id: `${split}-${word}`,
      prompt: split === "eval" ? `so ${word}` : word,
      word,
    }));
  return singleTurn({
    name: "opposites",
    tasks: { train: tasks("train"), eval: tasks("eval") },
    vocabulary: () => ["so", ...Object.entries(OPPOSITES).flat()],
    reward: (reply, { word }) => reply === OPPOSITES[word],
    recipe: {
      model: "tiny",
      tiny: { layers: 1, width: 16, heads: 2, mlp: 16 },
      steps: 3,
      threads: 1,
      sampling: { maxTokens: 1 },
      optimizer: { lr: 0.01 },
    },
    ...changes,
  });
}

/** Trains in a fresh folder, and returns all there is to see of it. */
export async function trained(gym, options = {}) {
  const events = [];
  const onEvent = (event) => {
    events.push(event);
    options.onEvent?.(event);
  };
  const result = await train(gym, { out: fresh(), ...options, onEvent });
  const of = (type) => events.filter((event) => event.type === type);
  return {
    ...result,
    of,
    warnings: of("warning").map(({ message }) => message),
    metrics: jsonLines(result.run, "metrics.jsonl"),
  };
}

export const checkpointOf = (run, step, ...names) =>
  join(run, "checkpoints", `step-${String(step).padStart(6, "0")}`, ...names);

/** The hash of each file of a checkpoint, and the state beside them. */
export function fingerprint(run, step) {
  return JSON.parse(readFileSync(checkpointOf(run, step, "checkpoint.json"), "utf8"));
}

/** The metrics without the one that depends on the clock. */
export const history = (run) => jsonLines(run, "metrics.jsonl").map(({ seconds: _, ...rest }) => rest);
