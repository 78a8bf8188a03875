/** Loads the tokenizer of a Hugging Face model folder. */
import { existsSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { InputError, messageOf } from "../common/errors.js";
import { parseJson, readText } from "../common/files.js";
import { isRecord, parse } from "../common/schema.js";
import type { Tokenizer } from "./tokenizer.js";
import { WORD_TEMPLATE, wordTokenizer } from "./words.js";

export const TOKENIZER_FILES = [
  "tokenizer.json",
  "tokenizer_config.json",
  "special_tokens_map.json",
  "chat_template.jinja",
  "generation_config.json",
];

const token = z.union([z.string(), z.object({ content: z.string() }).transform(({ content }) => content)]).nullish();
const configSchema = z.looseObject({
  bos_token: token,
  eos_token: token,
  pad_token: token,
  unk_token: token,
  chat_template: z.union([z.string(), z.array(z.object({ name: z.string(), template: z.string() }))]).nullish(),
});
export const endTokensSchema = z
  .union([z.int(), z.array(z.int())])
  .nullish()
  .transform((ids) => [ids ?? []].flat());

/** The JavaScript library takes only 0 to 9 for digits, where the original takes the numerals of every script. */
function withAllNumerals(splitter: unknown): unknown {
  if (!isRecord(splitter)) return splitter;
  if (Array.isArray(splitter.pretokenizers))
    return { ...splitter, pretokenizers: splitter.pretokenizers.map(withAllNumerals) };
  if (splitter.type !== "Digits") return splitter;
  return {
    type: "Split",
    pattern: { Regex: splitter.individual_digits ? "\\p{N}" : "\\p{N}+" },
    behavior: "Isolated",
    invert: false,
  };
}

/** `modelEndTokens` are those of config.json. An adapter's own tokenizer still takes those of its `base` folder. */
export async function loadTokenizer(
  folder: string,
  modelEndTokens: readonly number[],
  base = folder,
): Promise<Tokenizer> {
  const pathOf = (name: string) =>
    join(name === "generation_config.json" && !existsSync(join(folder, name)) ? base : folder, name);
  const present = TOKENIZER_FILES.filter((name) => existsSync(pathOf(name)));
  if (!present.includes("tokenizer.json")) {
    throw new InputError(
      `${folder} has no tokenizer.json. Save the tokenizer there with save_pretrained() from transformers.`,
    );
  }
  const files = Object.fromEntries(present.map((name) => [name, readText(pathOf(name))]));
  const read = <T>(name: string, schema: z.ZodType<T>) =>
    parse(schema, parseJson(files[name] ?? "{}", pathOf(name)), pathOf(name));
  const config = { ...read("special_tokens_map.json", configSchema), ...read("tokenizer_config.json", configSchema) };
  const named = config.chat_template;
  const template =
    files["chat_template.jinja"] ??
    (Array.isArray(named) ? named.find(({ name }) => name === "default")?.template : named);
  const json = read(
    "tokenizer.json",
    z.looseObject({ model: z.looseObject({ type: z.string().optional(), vocab: z.unknown() }) }),
  );

  if (json.model.type === "WordLevel" && template === WORD_TEMPLATE) {
    const entries = Object.entries(json.model.vocab as Record<string, number>);
    return wordTokenizer(entries.sort((a, b) => a[1] - b[1]).map(([word]) => word));
  }
  const [library, { chatRenderer }] = await Promise.all([import("@huggingface/tokenizers"), import("./template.js")]);
  let inner: InstanceType<typeof library.Tokenizer>;
  try {
    inner = new library.Tokenizer({ ...json, pre_tokenizer: withAllNumerals(json.pre_tokenizer) }, config);
  } catch (error) {
    throw new InputError(`Cannot use ${join(folder, "tokenizer.json")}: ${messageOf(error)}`);
  }
  const specials = Object.entries(config).filter(
    (entry): entry is [string, string] => entry[0].endsWith("_token") && typeof entry[1] === "string",
  );
  const generation = read("generation_config.json", z.object({ eos_token_id: endTokensSchema }));
  const ownEnd: number | undefined = config.eos_token ? inner.token_to_id(config.eos_token) : undefined;
  return {
    files,
    endTokens: [...new Set([ownEnd ?? [], generation.eos_token_id, modelEndTokens].flat())],
    encode: (text, { document = false } = {}) => inner.encode(text, { add_special_tokens: document }).ids,
    decode(tokens) {
      // A model's output layer may have more rows than its tokenizer has tokens.
      const known = tokens.filter((id) => inner.id_to_token(id) !== undefined);
      return known.length === 0
        ? ""
        : inner.decode(known, { skip_special_tokens: false, clean_up_tokenization_spaces: false });
    },
    render: chatRenderer(template ?? undefined, Object.fromEntries(specials)),
  };
}
