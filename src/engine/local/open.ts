/** Brings a model onto a device. A frozen base is held once, however many adapters, references and judges use it. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { InputError, MemoryError } from "../../common/errors.js";
import type { ModelConfig } from "../../model/config.js";
import { type Decoder, valueHeadShapes } from "../../model/decoder.js";
import type { DownloadProgress } from "../../model/download.js";
import { readWeights } from "../../model/folder.js";
import { type Located, locateModel } from "../../model/locate.js";
import {
  type Adapter,
  adapterShapes,
  adapterTensors,
  initialiseAdapter,
  newAdapter,
  readAdapter,
} from "../../model/lora.js";
import { readInto } from "../../model/safetensors.js";
import { weightShapes } from "../../model/shapes.js";
import { randomise, tinyConfig } from "../../model/tiny.js";
import type { Device } from "../../tensor/device.js";
import type { Store } from "../../tensor/store.js";
import { loadTokenizer } from "../../text/load.js";
import type { Tokenizer } from "../../text/tokenizer.js";
import { vocabularyOf, wordTokenizer } from "../../text/words.js";
import type { OpenOptions, RandomModel } from "../contract.js";
import { readStore, VALUE_HEAD } from "./storage.js";

export interface OpenModel {
  decoder: Decoder;
  tokenizer: Tokenizer;
  /** Whether the tokenizer came with the adapter, and so may differ from the base's. */
  ownTokenizer: boolean;
  source: string | undefined;
  adapter?: { shape: Adapter; base: Located["base"] };
  trained: Store[];
  release(): void;
}

export type Opener = (model: string | RandomModel, options: OpenOptions) => Promise<OpenModel>;

/** Calls must not overlap. */
export function createOpener(device: Device, onDownload?: (progress: DownloadProgress) => void): Opener {
  const frozen = new Map<string, { store: Store; users: number }>();

  function share({ identity, config }: Located, cleanups: (() => void)[]): Store {
    const entry = frozen.get(identity) ?? {
      store: device.store(weightShapes(config), { purpose: "the weights" }),
      users: 0,
    };
    frozen.set(identity, entry);
    entry.users++;
    cleanups.push(() => {
      if (--entry.users > 0) return;
      frozen.delete(identity);
      entry.store.dispose();
    });
    return entry.store;
  }

  async function assemble(
    model: string | RandomModel,
    options: OpenOptions,
    cleanups: (() => void)[],
  ): Promise<Omit<OpenModel, "release">> {
    const { trainable = false, lora, seed = 0, signal } = options;
    const trained: Store[] = [];
    function own(shapes: ReturnType<typeof weightShapes>, purpose: string): Store {
      const store = device.store(shapes, { purpose, trainable });
      cleanups.push(store.dispose);
      if (trainable) trained.push(store);
      return store;
    }
    function valueHeadFor(config: ModelConfig, folder?: string): Store | undefined {
      if (!options.valueHead) return undefined;
      const store = own(valueHeadShapes(config), "the value head");
      if (folder && existsSync(join(folder, VALUE_HEAD))) readStore(store, join(folder, VALUE_HEAD));
      else store.clear();
      return store;
    }

    if (typeof model !== "string") {
      if (lora) throw new InputError("A model with random weights has nothing for LoRA to adapt. Set lora.rank to 0.");
      const vocabulary = vocabularyOf(model.vocabulary);
      const tokenizer = wordTokenizer(vocabulary);
      const config = tinyConfig(model, vocabulary.length, tokenizer.endTokens);
      const base = own(weightShapes(config), "the weights");
      randomise(base, seed);
      return {
        decoder: { config, base, valueHead: valueHeadFor(config) },
        tokenizer,
        ownTokenizer: false,
        source: undefined,
        trained,
      };
    }

    const located = await locateModel(model, { signal, onDownload });
    const { config, folder, adapterFolder } = located;
    const shape = adapterFolder
      ? readAdapter(adapterFolder, config)
      : lora && newAdapter(config, lora.rank, lora.alpha ?? 2 * lora.rank, lora.targets);
    if (adapterFolder && trainable && !lora) {
      throw new InputError(`${model} is a LoRA adapter. To train all weights, first export it in the format hf.`);
    }
    const ownTokenizer = adapterFolder !== undefined && existsSync(join(adapterFolder, "tokenizer.json"));
    const tokenizer = await loadTokenizer(ownTokenizer ? (adapterFolder as string) : folder, config.endTokens, folder);

    // The memory is claimed first, so that a model too large for it is never downloaded.
    const isFrozen = !trainable || shape !== undefined;
    const isLoaded = isFrozen && frozen.has(located.identity);
    const base = isFrozen ? share(located, cleanups) : own(weightShapes(config), "the weights");
    if (!isLoaded) {
      await located.fetchWeights();
      readWeights(base, folder);
    }
    const decoder: Decoder = { config, base, valueHead: valueHeadFor(config, adapterFolder ?? folder) };
    if (shape) {
      decoder.lora = { store: own(adapterShapes(config, shape), "the adapter"), scale: shape.alpha / shape.rank };
      if (adapterFolder) readInto(decoder.lora.store, adapterTensors(adapterFolder), adapterFolder);
      else initialiseAdapter(decoder.lora.store, seed);
    }
    return {
      decoder,
      tokenizer,
      ownTokenizer,
      source: located.source,
      adapter: shape && { shape, base: located.base },
      trained,
    };
  }

  return async (model, options) => {
    const cleanups: (() => void)[] = [];
    const release = () => {
      for (const cleanup of cleanups.splice(0)) cleanup();
    };
    try {
      return { ...(await assemble(model, options, cleanups)), release };
    } catch (error) {
      release();
      if (error instanceof MemoryError) {
        throw new MemoryError(`${error.message} Choose a smaller model, or raise the setting memory.`);
      }
      throw error;
    }
  };
}
