/** The tiny model's tokenizer: one token for each word of a small vocabulary, in any letter case. */
import { jsonText } from "../common/files.js";
import type { Tokenizer } from "./tokenizer.js";

const [UNKNOWN, END] = ["<unk>", "<end>"];
/** Unicode's white space, as the `tokenizers` library splits on it. It differs a little from \s. */
const WORD = /\P{White_Space}+/gu;
export const WORD_TEMPLATE =
  "{% for message in messages %}{{ message.content }} {% if message.role == 'assistant' %}<end> {% endif %}{% endfor %}";

/** The words of these texts, each once, after the two special tokens. */
export function vocabularyOf(texts: readonly string[]): string[] {
  return [...new Set([UNKNOWN, END, ...(texts.join(" ").toLowerCase().match(WORD) ?? [])])];
}

function filesOf(vocabulary: readonly string[]): Record<string, string> {
  const plain = { single_word: false, lstrip: false, rstrip: false, normalized: false, special: true };
  return {
    "tokenizer.json": jsonText({
      version: "1.0",
      added_tokens: [UNKNOWN, END].map((content, id) => ({ id, content, ...plain })),
      normalizer: { type: "Lowercase" },
      pre_tokenizer: { type: "WhitespaceSplit" },
      post_processor: null,
      decoder: null,
      model: {
        type: "WordLevel",
        unk_token: UNKNOWN,
        vocab: Object.fromEntries(vocabulary.map((word, id) => [word, id])),
      },
    }),
    "tokenizer_config.json": jsonText({
      tokenizer_class: "PreTrainedTokenizerFast",
      unk_token: UNKNOWN,
      eos_token: END,
      clean_up_tokenization_spaces: false,
      model_input_names: ["input_ids", "attention_mask"],
      chat_template: WORD_TEMPLATE,
    }),
  };
}

export function wordTokenizer(vocabulary: readonly string[]): Tokenizer {
  const ids = new Map(vocabulary.map((word, id) => [word, id]));
  return {
    endTokens: [1],
    files: filesOf(vocabulary),
    encode(text) {
      const spaced = text.includes("<") ? text.replace(/<unk>|<end>/g, " $& ") : text;
      return (spaced.toLowerCase().match(WORD) ?? []).map((word) => ids.get(word) ?? 0);
    },
    decode: (tokens) => tokens.map((id) => vocabulary[id]).join(" "),
    render: (messages) =>
      messages.map(({ role, content }) => `${content} ${role === "assistant" ? `${END} ` : ""}`).join(""),
  };
}
