/** Finds what a model's name stands for: a folder, an adapter, a run, or a Hugging Face id with an optional @revision. */
import { existsSync, realpathSync, statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { z } from "zod";
import { InputError } from "../common/errors.js";
import { readJson } from "../common/files.js";
import { actorOf } from "../run/checkpoints.js";
import { TOKENIZER_FILES } from "../text/load.js";
import { WORD_TEMPLATE } from "../text/words.js";
import { type ModelConfig, readConfig } from "./config.js";
import type { DownloadOptions } from "./download.js";
import { shardsOf, WEIGHTS, WEIGHTS_INDEX } from "./folder.js";
import { openSnapshot, type Snapshot } from "./hub.js";
import { ADAPTER_CONFIG, ADAPTER_WEIGHTS, readAdapterConfig } from "./lora.js";

export interface Located {
  /** A name that will mean the same weights later. */
  source: string;
  /** How an adapter refers to the base. */
  base: { name: string; revision?: string };
  /** Equal for two bases only if their weights are. */
  identity: string;
  config: ModelConfig;
  /** Of the base. It holds the weights only after `fetchWeights`. */
  folder: string;
  adapterFolder?: string;
  fetchWeights(): Promise<void>;
}

const HUB_ID = /^(\w[\w.-]*(?:\/\w[\w.-]*)?)(?:@(\w[\w.-]*(?:\/\w[\w.-]*)*))?$/;

type Place = Pick<Located, "source" | "base" | "folder"> & Pick<Snapshot, "fetch">;

async function findPlace(model: string, options: DownloadOptions): Promise<Place> {
  if (existsSync(model)) {
    if (!statSync(model).isDirectory()) {
      throw new InputError(`${model} is a file. Give the folder that holds the model's config.json.`);
    }
    const folder = actorOf(resolve(model)) ?? resolve(model);
    return { source: folder, base: { name: folder }, folder, fetch: async (name) => existsSync(join(folder, name)) };
  }
  if (model.startsWith("openai:")) {
    throw new InputError(`${model} is an endpoint. Only models whose weights can be loaded are supported.`);
  }
  const [, id, revision = "main"] = HUB_ID.exec(model) ?? [];
  if (!id) {
    throw new InputError(
      `There is no model at ${model}. Give a folder, a run, or a Hugging Face id such as HuggingFaceTB/SmolLM2-135M-Instruct.`,
    );
  }
  try {
    const { folder, commit, fetch } = await openSnapshot(id, revision, options);
    return { source: `${id}@${commit}`, base: { name: id, revision: commit }, folder, fetch };
  } catch (error) {
    if (id.includes("/") && existsSync(dirname(id))) {
      throw new InputError(`There is no model at ${model}: ${dirname(id)} holds no such folder.`);
    }
    throw error;
  }
}

async function locateBase(place: Place, model: string): Promise<Located> {
  const { source, base, folder, fetch } = place;
  if (!(await fetch("config.json"))) {
    throw new InputError(`${model} is no model: it has no config.json, ${ADAPTER_CONFIG} or run.json.`);
  }
  const config = readConfig(join(folder, "config.json"), model);
  for (const name of TOKENIZER_FILES) {
    await fetch(name, name === "tokenizer.json" ? `The tokenizer of ${model}` : undefined);
  }
  return {
    source,
    base,
    identity: `${realpathSync(folder)} ${statSync(join(folder, "config.json")).mtimeMs}`,
    config,
    folder,
    async fetchWeights() {
      const needed = `The weight file of ${model}`;
      if ((await fetch(WEIGHTS)) || !(await fetch(WEIGHTS_INDEX, needed))) return;
      for (const shard of shardsOf(join(folder, WEIGHTS_INDEX))) await fetch(shard, needed);
    },
  };
}

/** Reads the configuration, and so refuses an unsupported model, before any weights are fetched. */
export async function locateModel(model: string, options: DownloadOptions): Promise<Located> {
  const place = await findPlace(model, options);
  const isWholeOnHub = place.base.revision !== undefined && (await place.fetch("config.json"));
  if (isWholeOnHub || !(await place.fetch(ADAPTER_CONFIG))) return locateBase(place, model);
  const { base, revision } = readAdapterConfig(place.folder);
  const name = revision && !existsSync(base) ? `${base}@${revision}` : base;
  const located = await locateBase(await findPlace(name, options), base);
  for (const file of [...TOKENIZER_FILES, ADAPTER_WEIGHTS]) await place.fetch(file);
  return { ...located, source: place.source, adapterFolder: place.folder };
}

/** Whether this is a run or an export of the tiny model, which is known by its chat template. */
export function wasTiny(model: string): boolean {
  const file = join((existsSync(model) && actorOf(resolve(model))) || model, "tokenizer_config.json");
  return (
    existsSync(file) &&
    readJson(file, z.object({ chat_template: z.unknown().optional() })).chat_template === WORD_TEMPLATE
  );
}
