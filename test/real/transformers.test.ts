import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { loadModel } from "../../src/index.js";
import { cliJson, QUICK, succeed } from "../support/cli.js";
import { testEngine } from "../support/engine.js";
import { fileWith, fresh, jsonLines, ROOT } from "../support/files.js";
import { expectSameAsTrl } from "../support/grpo.js";
import { ask, expectSameScores, python } from "../support/python.js";

const SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct";
const TEXTS = [
  "The quick brown fox doesn't jump over 1,234.56 lazy dogs.\r\n\r\n\tIt's   tired!  ",
  "naïve café, 日本語のテキスト, Привет 👩‍🔬 e\u0301 \u00a0x²½ ٣",
  "def f(x):\n    return x**2  # <|im_end|> I'LL <|endoftext|>\n",
  "Rivers carry water from the hills to the sea, and clouds carry it back. ".repeat(30),
];
const CHATS = [
  [{ role: "user", content: "Hello {{ there }}" }],
  [
    { role: "system", content: "Be brief." },
    { role: "user", content: " 2+2?\n" },
    { role: "assistant", content: "\n4" },
    { role: "tool", content: "é" },
  ],
];
// An empty cache: the first test downloads into it, and transformers then reads it offline.
vi.stubEnv("HF_HOME", fresh());
vi.stubEnv("HF_HUB_CACHE", undefined);

test("transformers loads an exported Paperclip model, and gives our tokens and log-probabilities", async () => {
  const [run, out, text] = [fresh(), fresh(), "x2 Y2 copper0\tsteel0 clips4+ left9 move up <end> what?\ntake steel"];
  await cliJson(["train", "paperclip", ...QUICK, "--steps", "30", "--out", run]);
  await cliJson(["export", run, "--format", "hf", "--out", out]);
  const { scores, chats } = await ask({ model: out, texts: [text], chats: CHATS });
  expectSameScores(await cliJson(["score", "--model", run, fileWith("text.txt", text)]), scores[0], 1e-4);
  const { render, encode } = (await (await testEngine()).open(run)).tokenizer;
  expect(CHATS.map((chat) => ({ text: render(chat), tokens: encode(render(chat)) }))).toEqual(chats);
});

describe(SMOL, () => {
  test("has the tokens, chats and log-probabilities of transformers, which can use our download", async () => {
    const { render, encode, decode, endTokens } = (await (await testEngine()).open(SMOL)).tokenizer;
    const { scores, chats } = await ask(
      { model: SMOL, texts: TEXTS, chats: CHATS, ownTokenizer: true },
      { env: { HF_HUB_OFFLINE: "1" } },
    );
    expect(CHATS.map((chat) => ({ text: render(chat), tokens: encode(render(chat)) }))).toEqual(chats);
    expect([endTokens, decode(encode(TEXTS[0]))]).toEqual([[2], TEXTS[0]]);
    for (const kernels of ["tuned", "stock"]) {
      const model = await loadModel(SMOL, { kernels });
      for (const [i, text] of TEXTS.entries()) expectSameScores(await model.score(text), scores[i], 2e-3);
      await model.dispose();
    }
  });

  test("has the tokens of AutoTokenizer too, but where that drops the model's rule for digits", async () => {
    const { render, encode } = (await (await testEngine()).open(SMOL)).tokenizer;
    const texts = [TEXTS[0], TEXTS[2], TEXTS[3], "naïve café, 日本語 👩‍🔬", render(CHATS[0])];
    const { scores } = await ask({ model: SMOL, texts });
    expect(texts.map((text) => encode(text))).toEqual(scores.map(({ tokens }) => tokens));
  });

  test("has TRL's GRPO loss and LoRA gradients", async () => {
    const folder = fresh();
    await python("make_grpo.py", [SMOL, folder]);
    await expectSameAsTrl(await testEngine({ threads: 2 }), SMOL, folder, 2e-3);
  });

  test("trains on the single-turn example, and peft and transformers load the result", async () => {
    const run = fresh();
    await cliJson([
      "train",
      join(ROOT, "examples/largest.ts"),
      "--steps",
      "2",
      "--set",
      "eval.limit=4",
      "--set",
      "optimizer.lr=0.001",
      "--out",
      run,
    ]);
    const file = fileWith("text.txt", TEXTS[0]);
    const [ours, base] = [
      await cliJson(["score", "--model", run, file]),
      await cliJson(["score", "--model", SMOL, file]),
    ];
    expect(() => expectSameScores(ours, base, 0.02)).toThrow();
    for (const format of ["peft", "hf"]) {
      const out = fresh();
      await cliJson(["export", run, "--format", format, "--out", out]);
      expectSameScores(ours, (await ask({ model: out, texts: [TEXTS[0]] })).scores[0], 2e-3);
    }
  });

  test("uses the tool in the multi-turn example", async () => {
    const run = fresh();
    await cliJson(["train", join(ROOT, "examples/lookup.ts"), "--steps", "1", "--set", "eval.limit=2", "--out", run]);
    const [metrics] = jsonLines(run, "metrics.jsonl");
    expect(metrics.turns).toBeGreaterThan(metrics.episodes);
    expect(metrics.gap).toBeLessThan(1e-3);
  });

  test("learns in the hand-written loop", async () => {
    const printed = await succeed("npx", ["jiti", "examples/own-loop.ts"], { cwd: ROOT });
    const lengths = [...printed.matchAll(/: ([\d.]+) tokens a reply/g)].map(([, length]) => Number(length));
    expect(lengths.at(-1)).toBeLessThan(lengths[0] / 2);
  });
});

test("an unsupported model on the hub is refused by name", async () => {
  await expect((await testEngine()).open("distilbert/distilgpt2")).rejects.toThrow(/GPT2LMHeadModel/);
});
