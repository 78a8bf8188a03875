/** `rollcraft/engine`: for training loops of your own. */
export type { Engine, Loss, Row, Sample, TrainingRow, Weights } from "./contract.js";
export { createLocalEngine } from "./local/engine.js";
