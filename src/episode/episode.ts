/** An episode is plain data: what a policy saw and said, exactly as sampled, and what that earned. */
import { z } from "zod";
import { sum } from "../common/numbers.js";
import { messageSchema } from "../text/tokenizer.js";

export const EPISODE_FORMAT = 1;

const numbers = z.record(z.string(), z.number());
const tokens = z.array(z.int().nonnegative());

const sampledSchema = z.object({
  /** The whole prompt; or, if `extends`, what follows the tokens of the turn before. */
  prompt: tokens,
  extends: z.boolean(),
  tokens,
  logprobs: z.array(z.number()),
  /** For each token, the ids that could have been drawn. Null, or no list at all, means any. */
  allowed: z.array(tokens.nullable()).optional(),
  temperature: z.number(),
});

const turnSchema = z.object({
  /** The whole prompt; or, if `continues`, the messages after the reply of the turn before. */
  messages: z.array(messageSchema),
  continues: z.boolean(),
  reply: z.string(),
  stop: z.enum(["end", "length"]),
  rewards: numbers,
  /** What the gym has to say about the turn. */
  info: z.record(z.string(), z.unknown()).optional(),
  /** Absent when no model replied, as when a person plays. */
  sampled: sampledSchema.optional(),
});

export const episodeSchema = z.object({
  format: z.literal(EPISODE_FORMAT),
  task: z.string(),
  split: z.enum(["train", "eval"]),
  /** Episodes of one batch that were started on the same task share this number. */
  group: z.int(),
  turns: z.array(turnSchema),
  /** Earned by the episode as a whole, beside what its turns earned. */
  rewards: numbers,
  outcome: z.enum(["success", "failure", "scored", "unscored"]),
  stop: z.enum(["done", "cutoff", "context", "error", "timeout"]),
  /** Why it is unscored, or which limit it met. */
  cause: z.object({ message: z.string(), stack: z.string().optional() }).optional(),
  /** After a cutoff: the tokens of the prompt that would have come next. */
  next: tokens.optional(),
  metrics: numbers,
});

export type Sampled = z.infer<typeof sampledSchema>;
export type Turn = z.infer<typeof turnSchema>;
export type Episode = z.infer<typeof episodeSchema>;

export function isScored(episode: Episode): boolean {
  return episode.outcome !== "unscored";
}

export function rewardOf({ rewards }: Turn | Episode): number {
  let total = 0;
  for (const name in rewards) total += rewards[name];
  return total;
}

/** Null for an unscored episode, so that it cannot be mistaken for a reward of zero. */
export function totalReward(episode: Episode): number | null {
  return isScored(episode) ? sum(episode.turns.map(rewardOf)) + rewardOf(episode) : null;
}
