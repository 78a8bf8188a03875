/**
 * What the trainer asks of an engine. Everything that crosses it is plain data. Losses are sums over tokens, and all
 * averaging is in the weights of the tokens, so the way a batch is split cannot change a gradient.
 */
import type { TinyShape } from "../model/tiny.js";
import type { Tokenizer } from "../text/tokenizer.js";

export interface SampleRequest {
  prompt: readonly number[];
  /** The same seed draws the same reply, whatever else is in the batch. */
  seed: number;
  maxTokens: number;
  /** Constrains the reply to one of these. One that is a prefix of another should close with an end token. */
  choices?: readonly (readonly number[])[];
}

export interface SampleOptions {
  /** Zero takes the likeliest token. The default is 1. */
  temperature?: number;
  /** Zero, the default, keeps all. */
  topK?: number;
  topP?: number;
  /** Calls that pass the same object may reuse each other's work, as long as the weights have not changed. */
  session?: object;
  signal?: AbortSignal;
}

export interface Sample {
  /** With the end token, if one was drawn. */
  tokens: number[];
  /** Under the distribution that was drawn from: after temperature, and among the allowed tokens. */
  logprobs: number[];
  /** For each token, the ids that could have been drawn. Null, or no list at all, means any. */
  allowed?: (number[] | null)[];
  stop: "end" | "length";
}

/** A sequence, and the tokens in it that matter. Each optional list has one entry per target. */
export interface Row {
  tokens: readonly number[];
  /** Rising positions in `tokens`, from 1 on. */
  targets: readonly number[];
  temperature?: number;
  allowed?: readonly (readonly number[] | null)[];
}

export interface TrainingRow extends Row {
  weights: readonly number[];
  /** For the policy loss: as sampled. */
  logprobs?: readonly number[];
  advantages?: readonly number[];
  /** For the KL penalty: the reference model's log-probabilities. */
  reference?: readonly number[];
  /** For the value loss: the critic's values before the update, and what they should have been. */
  values?: readonly number[];
  returns?: readonly number[];
}

/** The larger of the plain and the clipped squared error. Without `clip`, the plain one. */
export interface ValueLoss {
  weight: number;
  clip?: number;
}

export type Loss =
  | { kind: "cross-entropy" }
  | ({ kind: "value" } & ValueLoss)
  /** −min(ρA, clip(ρ, low, high)·A) − entropy·H + kl·(e^d − d − 1), and optionally the value loss in the same pass. */
  | { kind: "policy"; low: number; high: number; entropy?: number; kl?: number; value?: ValueLoss };

/** `loss` is the weighted sum. The others are plain means over the targets, where the loss has them. */
export interface LossStats {
  loss: number;
  entropy?: number;
  kl?: number;
  /** The mean of |log ρ|. */
  gap?: number;
  clipped?: number;
  valueLoss?: number;
}

export interface AdamOptions {
  lr: number;
  beta1?: number;
  beta2?: number;
  epsilon?: number;
  weightDecay?: number;
  /** Zero leaves the gradient as it is. The default is 1. */
  maxGradNorm?: number;
}

export interface Weights {
  readonly tokenizer: Tokenizer;
  /** The most tokens in one sequence. */
  readonly context: number;
  /** Opens the same starting weights again, even after the hub's branch has moved. Absent for random weights. */
  readonly source: string | undefined;
  /** Whether there is a LoRA adapter. */
  readonly adapted: boolean;
  sample(requests: readonly SampleRequest[], options?: SampleOptions): Promise<Sample[]>;
  /** For each target of each row: its log-probability, or the value of the context before it. */
  score(rows: readonly Row[], want?: "logprobs" | "values"): Promise<number[][]>;
  /** Adds the gradient of the loss to those gathered since the last step. */
  accumulate(rows: readonly TrainingRow[], loss: Loss): Promise<LossStats>;
  /** Applies and clears the gradients. If they or a loss were not finite, it throws and no weight changes. */
  step(options: AdamOptions): Promise<{ gradNorm: number }>;
  /**
   * `checkpoint`, the default, writes all that training needs to go on. `hf` writes a whole model with any adapter
   * merged in, and `peft` the adapter alone.
   */
  save(folder: string, format?: "checkpoint" | "hf" | "peft"): Promise<void>;
  /** Restores a checkpoint of weights that were opened in the same way. */
  load(folder: string): Promise<void>;
  dispose(): Promise<void>;
}

/** A small Llama with random weights, whose tokens are the words of `vocabulary`. */
export interface RandomModel extends TinyShape {
  vocabulary: readonly string[];
}

export interface OpenOptions {
  trainable?: boolean;
  /** Trains an adapter instead of the weights. A model that has an adapter already goes on with that one. */
  lora?: { rank: number; alpha?: number; targets?: readonly string[] };
  valueHead?: boolean;
  /** Of whatever starts random. */
  seed?: number;
  signal?: AbortSignal;
}

export interface Capabilities {
  /** Whether training can apply the set of tokens that sampling allowed, as top-k, top-p and constraints need. */
  allowedTokens: boolean;
  valueHead: boolean;
}

export interface Engine {
  readonly capabilities: Capabilities;
  readonly description: string;
  /** `model` is a Hugging Face id, a model's or adapter's folder, or a run folder. Frozen weights are held once. */
  open(model: string | RandomModel, options?: OpenOptions): Promise<Weights>;
  /** Also disposes of all weights that are still open. */
  dispose(): Promise<void>;
}
