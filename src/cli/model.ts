/** `sample`, `score` and `export`. */
import { type Command, Option } from "commander";
import { loadModel, type Model } from "../api/model.js";
import { checkVacant, readText } from "../common/files.js";
import { mean } from "../common/numbers.js";
import { type Layer, mergeAll } from "../rl/layers.js";
import { count, type GymFlags, MODEL_HELP, number, repeated, settingsFrom, withEngineFlags } from "./flags.js";
import { figure, print } from "./output.js";
import { createProgress } from "./progress.js";
import { createScreen } from "./screen.js";

async function withModel<T>(
  name: string,
  flags: GymFlags,
  job: (model: Model, settings: Layer) => Promise<T>,
): Promise<T> {
  const settings = settingsFrom(flags);
  const model = await loadModel(name, { ...settings, onEvent: createProgress(createScreen()) });
  try {
    return await job(model, settings);
  } finally {
    await model.dispose();
  }
}

async function sampleCommand(
  prompt: string,
  flags: GymFlags & { model: string; system?: string },
  command: Command,
): Promise<void> {
  const { system, greedy, temperature, topK, topP, maxTokens } = flags;
  const messages = [
    ...(system === undefined ? [] : [{ role: "system" as const, content: system }]),
    { role: "user" as const, content: prompt },
  ];
  const reply = await withModel(flags.model, flags, (model, { sampling, seed }) =>
    model.sample(
      messages,
      mergeAll([sampling, { temperature: greedy ? 0 : temperature, topK, topP, maxTokens, seed }]),
    ),
  );
  print(command, reply, () => reply.text);
}

async function scoreCommand(file: string, flags: GymFlags & { model: string }, command: Command): Promise<void> {
  const text = readText(file);
  const scores = await withModel(flags.model, flags, (model) => model.score(text));
  const average = scores.logprobs.length > 0 ? mean(scores.logprobs) : null;
  print(
    command,
    scores,
    () =>
      `${scores.tokens.length} tokens, mean log-probability ${figure(average)}, perplexity ${figure(average === null ? null : Math.exp(-average))}`,
  );
}

async function exportCommand(
  run: string,
  flags: GymFlags & { out: string; format: "hf" | "peft" },
  command: Command,
): Promise<void> {
  const { out, format } = flags;
  checkVacant(out);
  await withModel(run, flags, (model) => model.export(out, format));
  print(command, { out, format }, () => `Wrote ${out}, which ${format === "hf" ? "transformers" : "peft"} can load.`);
}

export function addModelCommands(program: Command): void {
  const modelCommand = (name: string, description: string) =>
    withEngineFlags(program.command(name).description(description)).option(
      "--set <key=value>",
      "a setting of the engine or of sampling",
      repeated,
    );

  modelCommand("sample", "print a model's reply")
    .argument("<prompt>", "what the user says")
    .requiredOption("--model <model>", MODEL_HELP)
    .option("--system <text>", "a system message")
    .option("--greedy", "always take the likeliest token")
    .option("--temperature <t>", "0 is greedy", number)
    .option("--top-k <k>", "keep only the k likeliest tokens", number)
    .option("--top-p <p>", "keep only the likeliest tokens that add up to p", number)
    .option("--max-tokens <n>", "the longest reply", count)
    .option("--seed <n>", "for a reply that can be repeated", number)
    .action(sampleCommand);

  modelCommand("score", "give the log-probability of each token of a file's raw text")
    .argument("<file>")
    .requiredOption("--model <model>", MODEL_HELP)
    .action(scoreCommand);

  modelCommand("export", "write a run's model for transformers or peft")
    .argument("<run>", "a run, or any other model")
    .addOption(
      new Option("--format <format>", "hf is the whole model, with any adapter merged in; peft is the adapter alone")
        .choices(["hf", "peft"])
        .default("hf"),
    )
    .requiredOption("--out <dir>", "a new or empty folder")
    .action(exportCommand);
}
