/** The shape of a decoder, read from Hugging Face's config.json. */
import { z } from "zod";
import { InputError } from "../common/errors.js";
import { parseJson, readText } from "../common/files.js";
import { parse } from "../common/schema.js";
import { endTokensSchema } from "../text/load.js";

export interface ModelConfig {
  vocabulary: number;
  width: number;
  layers: number;
  heads: number;
  kvHeads: number;
  headSize: number;
  mlp: number;
  context: number;
  epsilon: number;
  /** Radians per position, for each pair of a head's values. */
  frequencies: Float32Array;
  tied: boolean;
  /** The projections that have a bias. */
  biased: readonly string[];
  /** Whether each head's queries and keys are normalised, as in Qwen3. */
  headNorm: boolean;
  endTokens: number[];
  /** The file as it was read. */
  json: Record<string, unknown>;
}

const SUPPORTED: Record<string, string> = {
  llama: "LlamaForCausalLM",
  qwen2: "Qwen2ForCausalLM",
  qwen3: "Qwen3ForCausalLM",
};

const count = z.int().positive();
const ropeSchema = z.object({
  rope_type: z.string().optional(),
  type: z.string().optional(),
  rope_theta: z.number().positive().optional(),
  partial_rotary_factor: z.number().nullish(),
  factor: z.number().positive().default(1),
  low_freq_factor: z.number().default(1),
  high_freq_factor: z.number().default(4),
  original_max_position_embeddings: count.optional(),
});
const schema = z.object({
  vocab_size: count,
  hidden_size: count,
  intermediate_size: count,
  num_hidden_layers: count.max(1000),
  num_attention_heads: count,
  num_key_value_heads: count.nullish(),
  head_dim: count.max(4096).nullish(),
  max_position_embeddings: count.optional(),
  rms_norm_eps: z.number().nonnegative().default(1e-6),
  hidden_act: z.string().default("silu"),
  tie_word_embeddings: z.boolean().default(false),
  attention_bias: z.boolean().default(false),
  mlp_bias: z.boolean().default(false),
  use_sliding_window: z.boolean().nullish(),
  partial_rotary_factor: z.number().nullish(),
  quantization_config: z.unknown().optional(),
  rope_theta: z.number().positive().default(10_000),
  rope_scaling: ropeSchema.nullish(),
  rope_parameters: ropeSchema.nullish(),
  eos_token_id: endTokensSchema,
});

/** Llama 3 slows the long waves by `factor`, keeps the short ones, and blends between. */
function llama3(frequency: number, rope: z.infer<typeof ropeSchema>, context: number): number {
  const turns = ((rope.original_max_position_embeddings ?? context) * frequency) / (2 * Math.PI);
  const kept = Math.min(
    1,
    Math.max(0, (turns - rope.low_freq_factor) / (rope.high_freq_factor - rope.low_freq_factor)),
  );
  return frequency * (kept + (1 - kept) / rope.factor);
}

/** Refuses whatever the decoder would compute differently from `transformers`. `name` is for messages. */
export function parseConfig(json: unknown, name: string): ModelConfig {
  const kind = parse(
    z.object({ model_type: z.string().optional(), architectures: z.array(z.string()).nullish() }),
    json,
    name,
  );
  const family = kind.model_type ?? "";
  const architecture = kind.architectures?.[0];
  if (!Object.hasOwn(SUPPORTED, family) || (architecture && architecture !== SUPPORTED[family])) {
    const what = [architecture, family && `(model type ${family})`].filter(Boolean).join(" ") || "unnamed";
    throw new InputError(
      `${name} has the architecture ${what}, which is not supported. Choose a Llama, Qwen2 or Qwen3 model.`,
    );
  }
  const given = parse(schema, json, `The config.json of ${name}`);
  const rope = given.rope_scaling ?? given.rope_parameters ?? ropeSchema.parse({});
  const scaling = rope.rope_type ?? rope.type ?? "default";
  const heads = given.num_attention_heads;
  const kvHeads = given.num_key_value_heads ?? heads;
  const headSize = given.head_dim ?? (family === "qwen3" ? 128 : Math.floor(given.hidden_size / heads));
  const problems: [boolean, string][] = [
    [!["default", "linear", "llama3"].includes(scaling), `${scaling} RoPE scaling`],
    [(rope.partial_rotary_factor ?? given.partial_rotary_factor ?? 1) !== 1, "partial rotary positions"],
    [!["silu", "swish"].includes(given.hidden_act), `the activation ${given.hidden_act}`],
    [given.use_sliding_window === true, "sliding-window attention"],
    [Boolean(given.quantization_config), "quantised weights"],
    [heads % kvHeads !== 0, `${heads} heads over ${kvHeads} key heads`],
    [headSize % 2 !== 0 || headSize < 2 || headSize > 4096, `heads of ${headSize} values`],
  ];
  const problem = problems.find(([applies]) => applies);
  if (problem) throw new InputError(`${name} uses ${problem[1]}, which is not supported. Choose a version without it.`);

  const context = given.max_position_embeddings ?? (family === "llama" ? 2048 : 32_768);
  const base = rope.rope_theta ?? given.rope_parameters?.rope_theta ?? given.rope_theta;
  const frequencies = Float32Array.from({ length: headSize / 2 }, (_, i) => {
    const frequency = 1 / Math.fround(base ** Math.fround((2 * i) / headSize));
    return scaling === "llama3"
      ? llama3(frequency, rope, context)
      : frequency / (scaling === "linear" ? rope.factor : 1);
  });
  const attentionBiases = given.attention_bias ? ["q_proj", "k_proj", "v_proj", "o_proj"] : [];
  const mlpBiases = given.mlp_bias && family === "llama" ? ["gate_proj", "up_proj", "down_proj"] : [];
  return {
    vocabulary: given.vocab_size,
    width: given.hidden_size,
    layers: given.num_hidden_layers,
    heads,
    kvHeads,
    headSize,
    mlp: given.intermediate_size,
    context,
    epsilon: given.rms_norm_eps,
    frequencies,
    tied: given.tie_word_embeddings,
    biased: family === "qwen2" ? ["q_proj", "k_proj", "v_proj"] : [...attentionBiases, ...mlpBiases],
    headNorm: family === "qwen3",
    endTokens: given.eos_token_id,
    json: json as Record<string, unknown>,
  };
}

export function readConfig(file: string, name: string): ModelConfig {
  return parseConfig(parseJson(readText(file), file), name);
}
