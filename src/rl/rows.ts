/** From episodes to rows of tokens, exactly as they were sampled. */
import { sum } from "../common/numbers.js";
import type { Row, TrainingRow } from "../engine/contract.js";
import { type Episode, rewardOf, type Sampled } from "../episode/episode.js";

/** One number for each token that the policy sampled in an episode, in order. */
export type PerToken = number[];

interface SampledRow extends Row {
  tokens: number[];
  targets: number[];
  logprobs: number[];
  allowed?: (number[] | null)[];
}

/** Turns that extend one another make one row. Only sampled tokens are targets, whatever their ids. */
export function rowsOf(episode: Episode): SampledRow[] {
  const rows: SampledRow[] = [];
  for (const turn of episode.turns) {
    const sampled = turn.sampled as Sampled;
    if (!sampled.extends) {
      rows.push({ tokens: [], targets: [], logprobs: [], temperature: sampled.temperature, allowed: undefined });
    }
    const row = rows[rows.length - 1];
    if (sampled.allowed) row.allowed ??= row.targets.map(() => null);
    for (const token of sampled.prompt) row.tokens.push(token);
    sampled.tokens.forEach((token, i) => {
      row.targets.push(row.tokens.length);
      row.tokens.push(token);
      row.logprobs.push(sampled.logprobs[i]);
      row.allowed?.push(sampled.allowed?.[i] ?? null);
    });
  }
  return rows;
}

/** Each turn's reward. What the episode earned as a whole goes to the last. */
export function turnRewards(episode: Episode): number[] {
  const last = episode.turns.length - 1;
  return episode.turns.map((turn, i) => rewardOf(turn) + (i === last ? rewardOf(episode) : 0));
}

/** Gives every token of a turn that turn's number. */
export function spread(episode: Episode, perTurn: (turn: number) => number): PerToken {
  return episode.turns.flatMap(({ sampled }, i) => (sampled as Sampled).tokens.map(() => perTurn(i)));
}

/**
 * The weight of each token, for episodes with these numbers of tokens. With `tokens`, every token of the batch
 * counts alike (TRL's `dapo`). With `episodes`, every episode does (TRL's `grpo`).
 */
export function tokenWeights(counts: readonly number[], average: "tokens" | "episodes"): number[] {
  const total = sum(counts);
  return counts.map((count) => (average === "tokens" ? 1 / total : 1 / (count * counts.length)));
}

export function targetCount(rows: readonly Row[]): number {
  return sum(rows.map(({ targets }) => targets.length));
}

/** Deals an episode's numbers out to its rows. */
export function withColumns(
  rows: readonly SampledRow[],
  weight: number,
  columns: { advantages: PerToken; values?: PerToken; returns?: PerToken },
): TrainingRow[] {
  let end = 0;
  return rows.map(({ tokens, targets, temperature, allowed, logprobs }) => {
    const start = end;
    end += targets.length;
    const [advantages, values, returns] = [columns.advantages, columns.values, columns.returns].map((all) =>
      all?.slice(start, end),
    );
    return {
      tokens,
      targets,
      temperature,
      allowed,
      logprobs,
      weights: targets.map(() => weight),
      advantages,
      values,
      returns,
      reference: undefined,
    };
  });
}
