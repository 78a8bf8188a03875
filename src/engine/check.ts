/** What every engine checks of its input, before any work. */
import { InputError } from "../common/errors.js";
import type { AdamOptions, Loss, Row, SampleOptions, SampleRequest, TrainingRow } from "./contract.js";

export interface Limits {
  vocabulary: number;
  context: number;
}

function demand(condition: boolean, problem: string): void {
  if (!condition) throw new InputError(problem);
}

function checkTokens(tokens: readonly number[], { vocabulary }: Limits): void {
  for (const token of tokens) {
    if (!Number.isInteger(token) || token < 0 || token >= vocabulary) {
      throw new InputError(`The token id ${token} is outside the vocabulary of ${vocabulary}.`);
    }
  }
}

export function checkRequests(requests: readonly SampleRequest[], options: SampleOptions, limits: Limits): void {
  const { temperature = 1, topK = 0, topP = 1 } = options;
  demand(Number.isFinite(temperature) && temperature >= 0, `The temperature must be 0 or more, not ${temperature}.`);
  demand(Number.isInteger(topK) && topK >= 0, `topK must be a whole number, 0 or more, not ${topK}.`);
  demand(topP > 0 && topP <= 1, `topP must be above 0 and at most 1, not ${topP}.`);
  for (const { prompt, maxTokens, choices, seed } of requests) {
    demand(prompt.length > 0, "A prompt has no tokens.");
    if (prompt.length >= limits.context) {
      throw new InputError(
        `A prompt of ${prompt.length} tokens leaves no room for a reply in the model's context of ${limits.context}.`,
      );
    }
    demand(Number.isInteger(maxTokens) && maxTokens > 0, "maxTokens must be a whole number above 0.");
    demand(Number.isInteger(seed), "Each request needs a whole number as its seed.");
    checkTokens(prompt, limits);
    if (!choices) continue;
    demand(
      choices.length > 0 && choices.every((choice) => choice.length > 0),
      "A constraint needs choices, and none may be empty.",
    );
    for (const choice of choices) checkTokens(choice, limits);
  }
}

export function checkRows(rows: readonly Row[], limits: Limits): void {
  for (const { tokens, targets, temperature = 1, allowed } of rows) {
    if (tokens.length > limits.context) {
      throw new InputError(
        `A sequence of ${tokens.length} tokens is longer than the model's context of ${limits.context}.`,
      );
    }
    checkTokens(tokens, limits);
    demand(temperature > 0 && Number.isFinite(temperature), "A row's temperature must be above 0.");
    demand(!allowed || allowed.length === targets.length, "A row needs one allowed set for each target.");
    targets.forEach((at, i) => {
      demand(
        Number.isInteger(at) && at > (targets[i - 1] ?? 0) && at < tokens.length,
        "A row's targets must be rising positions in its tokens, from 1 on.",
      );
      const set = allowed?.[i];
      if (!set) return;
      checkTokens(set, limits);
      demand(set.includes(tokens[at]), "A target is not among its allowed tokens.");
    });
  }
}

export type Column = Exclude<keyof TrainingRow, keyof Row>;

function columnsFor(loss: Loss): Column[] {
  if (loss.kind === "cross-entropy") return [];
  if (loss.kind === "value") return loss.clip === undefined ? ["returns"] : ["returns", "values"];
  demand(loss.kind === "policy", `The loss ${loss.kind} is unknown. Choose policy, value or cross-entropy.`);
  demand(
    loss.low <= 1 && loss.high >= 1,
    `The ratio bounds must lie around 1, such as 0.8 and 1.2, not ${loss.low} and ${loss.high}.`,
  );
  const value = loss.value ? columnsFor({ ...loss.value, kind: "value" }) : [];
  return ["logprobs", "advantages", ...(loss.kl ? (["reference"] as const) : []), ...value];
}

export function checkColumns(rows: readonly TrainingRow[], loss: Loss): void {
  for (const column of ["weights", ...columnsFor(loss)] as const) {
    const fits = rows.every((row) => row[column]?.length === row.targets.length);
    demand(fits, `The ${loss.kind} loss needs ${column} in every row, one number for each target.`);
  }
}

export function adamSettings(options: AdamOptions): Required<AdamOptions> {
  const { lr, beta1 = 0.9, beta2 = 0.999, epsilon = 1e-8, weightDecay = 0, maxGradNorm = 1 } = options;
  const settings = { lr, beta1, beta2, epsilon, weightDecay, maxGradNorm };
  for (const [name, value] of Object.entries(settings)) {
    demand(Number.isFinite(Math.fround(value)) && value >= 0, `${name} must be a number, 0 or more, not ${value}.`);
  }
  demand(beta1 < 1 && beta2 < 1 && Math.fround(epsilon) > 0, "beta1 and beta2 must be below 1, and epsilon above 0.");
  return settings;
}
