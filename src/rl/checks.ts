/** Checks what a gym hands over: prompts, rewards and grades. Types do not, since a gym's module runs unchecked. */
import { inspect } from "node:util";
import { isRecord } from "../common/schema.js";
import { type Message, type Prompt, toMessages } from "../text/tokenizer.js";
import type { ActOptions, Grade, Reward } from "./gym.js";

const ROLES = ["system", "user", "assistant", "tool"];
const GRADE_KEYS = ["reward", "success", "metrics", "unscored", "next"];

export function checkPrompt(prompt: unknown): readonly Message[] {
  const isMessage = (one: unknown) =>
    isRecord(one) && ROLES.includes(one.role as string) && typeof one.content === "string";
  if (typeof prompt === "string" || (Array.isArray(prompt) && prompt.length > 0 && prompt.every(isMessage))) {
    return toMessages(prompt as Prompt);
  }
  throw new TypeError(
    `A prompt must be a string or a list of { role, content }, not ${inspect(prompt, { maxStringLength: 80 })}.`,
  );
}

export function checkActOptions({ maxTokens, choices }: ActOptions): ActOptions {
  if (maxTokens !== undefined && !(Number.isInteger(maxTokens) && maxTokens > 0)) {
    throw new TypeError(`maxTokens is ${maxTokens}, not a whole number above 0.`);
  }
  if (choices?.length === 0) throw new TypeError("choices is empty.");
  return { maxTokens, choices };
}

export function addNumbers(
  into: Record<string, number>,
  given: Record<string, unknown>,
  what: string,
): Record<string, number> {
  for (const name in given) {
    const value = given[name];
    if (typeof value !== "number" || !Number.isFinite(Math.fround(value))) {
      throw new TypeError(
        `The ${what} ${name === "reward" ? "" : `${name} `}is ${inspect(value)}, not a finite number.`,
      );
    }
    into[name] = (Object.hasOwn(into, name) ? into[name] : 0) + value;
  }
  return into;
}

export function addReward(into: Record<string, number>, reward: Reward): Record<string, number> {
  return addNumbers(into, isRecord(reward) ? reward : { reward }, "reward");
}

export function toGrade(result: unknown): Grade {
  if (result === undefined) return {};
  if (typeof result === "boolean") return { success: result };
  if (!isRecord(result)) return { reward: result as number };
  const stray = Object.keys(result).find((key) => !GRADE_KEYS.includes(key));
  if (stray) {
    throw new TypeError(`A grade has no field ${stray}. Named parts go under reward: { reward: { ${stray}: 1 } }.`);
  }
  if (result.success !== undefined && typeof result.success !== "boolean") {
    throw new TypeError(`success is ${inspect(result.success)}, not true or false.`);
  }
  return result;
}
