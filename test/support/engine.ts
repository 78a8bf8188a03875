import { onTestFinished } from "vitest";
import { createLocalEngine } from "../../src/engine/index.js";

export async function testEngine(options = {}) {
  const engine = await createLocalEngine({ threads: 1, ...options });
  onTestFinished(() => engine.dispose());
  return engine;
}
