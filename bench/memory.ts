// Peak memory and time of one LoRA step on a sequence of 2,048 tokens, all of which carry loss.
//     npx jiti bench/memory.ts HuggingFaceTB/SmolLM2-135M-Instruct
//     npx jiti bench/memory.ts qwen3-0.6b-shape
import { appendFileSync, cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { range } from "../dist/common/numbers.js";
import { createLocalEngine } from "../dist/engine/index.js";
import { parseConfig } from "../dist/model/config.js";
import { weightShapes } from "../dist/model/shapes.js";
import { sizeOf } from "../dist/tensor/tensor.js";

const TOKENS = 2048;
const QWEN3 = {
  model_type: "qwen3",
  vocab_size: 151_936,
  hidden_size: 1024,
  intermediate_size: 3072,
  num_hidden_layers: 28,
  num_attention_heads: 16,
  num_key_value_heads: 8,
  head_dim: 128,
  tie_word_embeddings: true,
};

/** Random bfloat16 weights of about ±0.02. */
function writeRandomModel(folder: string): string {
  writeFileSync(join(folder, "config.json"), JSON.stringify(QWEN3));
  cpSync(new URL("../test/reference/data/qwen3/tokenizer.json", import.meta.url), join(folder, "tokenizer.json"));
  let bytes = 0;
  const entries = [...weightShapes(parseConfig(QWEN3, "Qwen3"))].map(([name, shape]) => {
    bytes += 2 * sizeOf(shape);
    return [name, { dtype: "BF16", shape, data_offsets: [bytes - 2 * sizeOf(shape), bytes] }];
  });
  const header = Buffer.from(JSON.stringify(Object.fromEntries(entries)));
  const file = join(folder, "model.safetensors");
  writeFileSync(file, Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(header.length)).buffer), header]));
  const noise = Uint16Array.from(
    { length: 1_000_003 },
    () => 0x3c00 + 256 * Math.random() + (Math.random() < 0.5 ? 0x8000 : 0),
  );
  for (let left = bytes / 2; left > 0; left -= noise.length) appendFileSync(file, noise.subarray(0, left));
  return folder;
}

const [name] = process.argv.slice(2);
const scratch = mkdtempSync(join(tmpdir(), "rollcraft-bench-"));
try {
  const engine = await createLocalEngine();
  const weights = await engine.open(name === "qwen3-0.6b-shape" ? writeRandomModel(scratch) : name, {
    trainable: true,
    lora: { rank: 16 },
  });
  const targets = range(TOKENS - 1, 1);
  const began = performance.now();
  await weights.accumulate([{ tokens: range(TOKENS, 100), targets, weights: targets.map(() => 1 / TOKENS) }], {
    kind: "cross-entropy",
  });
  const { gradNorm } = await weights.step({ lr: 1e-4 });
  const [seconds, gigabytes] = [(performance.now() - began) / 1000, (1024 * process.resourceUsage().maxRSS) / 1e9];
  console.log(
    `${engine.description}\n${name}: ${gigabytes.toFixed(2)} GB at most, ${seconds.toFixed(1)} s, gradient norm ${gradNorm.toPrecision(3)}`,
  );
  await engine.dispose();
} finally {
  rmSync(scratch, { recursive: true });
}
