/** A model to talk to, score with, or export. */
import { existsSync, mkdirSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { ContextError } from "../chat/chat.js";
import { checkLength, engineChat } from "../chat/engine-chat.js";
import { InputError } from "../common/errors.js";
import { checkVacant, rename, writing } from "../common/files.js";
import { range } from "../common/numbers.js";
import { parse } from "../common/schema.js";
import type { Weights } from "../engine/contract.js";
import { checkPrompt } from "../rl/checks.js";
import type { Observer } from "../rl/events.js";
import { mergeAll } from "../rl/layers.js";
import { type EngineSettings, openEngine } from "../rl/models.js";
import { finalSettings, type Recipe, settingsSchema } from "../rl/settings.js";
import { runOf } from "../run/checkpoints.js";
import { readInfo } from "../run/info.js";
import type { Prompt } from "../text/tokenizer.js";

export type ReplyOptions = NonNullable<Recipe["sampling"]> & { seed?: number };

export interface Model {
  /** With a run as the model, that run's sampling settings are the default. Temperature 0 is greedy. */
  sample(
    prompt: Prompt,
    options?: ReplyOptions,
  ): Promise<{ text: string; tokens: number[]; logprobs: number[]; stop: "end" | "length" }>;
  /** Of raw text, with no chat template. `logprobs[i]` is that of `tokens[i + 1]`. */
  score(text: string): Promise<{ tokens: number[]; logprobs: number[] }>;
  /** Into a new or empty folder. `hf` is the whole model, with any adapter merged in, and `peft` the adapter alone. */
  export(folder: string, format: "hf" | "peft"): Promise<void>;
  dispose(): Promise<void>;
}

export interface LoadOptions extends Partial<EngineSettings>, Observer {
  device?: "auto" | "cpu";
}

async function exportTo(weights: Weights, folder: string, format: "hf" | "peft"): Promise<void> {
  if (format !== "hf" && format !== "peft") {
    throw new InputError(`The format ${format} is not supported. Choose hf or peft.`);
  }
  checkVacant(folder);
  const existed = existsSync(folder);
  const partial = writing(folder, () => {
    mkdirSync(folder, { recursive: true });
    return mkdtempSync(join(folder, ".partial-"));
  });
  try {
    await weights.save(partial, format);
    for (const name of readdirSync(partial)) writing(folder, () => rename(join(partial, name), join(folder, name)));
  } finally {
    rmSync(partial, { recursive: true, force: true });
    if (!existed && readdirSync(folder).length === 0) rmSync(folder, { recursive: true });
  }
}

/** `model` is a Hugging Face id, a model's or an adapter's folder, or a run folder. */
export async function loadModel(model: string, { onEvent, signal, ...given }: LoadOptions = {}): Promise<Model> {
  const run = runOf(model);
  const defaults = { sampling: run && readInfo(run).settings.sampling };
  const engine = await openEngine(parse(settingsSchema, mergeAll([given]), "Settings"), onEvent);
  const weights = await engine.open(model, { signal }).catch(async (error) => {
    await engine.dispose();
    throw error;
  });
  return {
    async sample(prompt, { seed, ...sampling } = {}) {
      const settings = finalSettings(parse(settingsSchema, mergeAll([defaults, { sampling, seed }]), "Settings"));
      const request = { messages: checkPrompt(prompt), seed: seed ?? Math.floor(Math.random() * 2 ** 32) };
      const [reply] = await engineChat(weights, settings.sampling).reply([request], { signal });
      if (reply instanceof Error) throw reply;
      return {
        text: reply.text,
        tokens: reply.sampled?.tokens ?? [],
        logprobs: reply.sampled?.logprobs ?? [],
        stop: reply.stop,
      };
    },
    async score(text) {
      checkLength(text, weights.context, "The text");
      const tokens = weights.tokenizer.encode(text, { document: true });
      if (tokens.length > weights.context) {
        throw new ContextError(
          `The text has ${tokens.length} tokens, and the model's context holds ${weights.context}. Shorten it.`,
        );
      }
      const [logprobs] = await weights.score([{ tokens, targets: range(Math.max(0, tokens.length - 1), 1) }]);
      return { tokens, logprobs };
    },
    export: (folder, format) => exportTo(weights, folder, format),
    dispose: engine.dispose,
  };
}
