import { cpSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { testEngine } from "../support/engine.js";
import { fresh, json, reference } from "../support/files.js";
import { expectClose } from "../support/numeric.js";

const MODEL = reference("llama");
const { rows: ROWS, logprobs: BASE } = json(MODEL, "expected.json");
const LORA = { trainable: true, lora: { rank: 2 } };

async function teach(weights, steps = 3) {
  for (let step = 0; step < steps; step++) {
    await weights.accumulate(ROWS, { kind: "cross-entropy" });
    await weights.step({ lr: 0.03 });
  }
  return weights.score(ROWS);
}

test("an adapter starts as the base, learns, and leaves the base and other adapters alone", async () => {
  const engine = await testEngine();
  const [actor, critic, base] = [
    await engine.open(MODEL, LORA),
    await engine.open(MODEL, { ...LORA, valueHead: true }),
    await engine.open(MODEL),
  ];
  expectClose(await actor.score(ROWS), BASE, 1e-5);
  expect((await teach(actor))[0][0]).toBeGreaterThan(BASE[0][0] + 0.3);
  await actor.dispose();
  for (const other of [critic, base]) expectClose(await other.score(ROWS), BASE, 1e-5);
});

test("the frozen base is held once", async () => {
  // The weights take 38 KB.
  const engine = await testEngine({ memoryLimit: 70e3 });
  await engine.open(MODEL, { trainable: true, lora: { rank: 1, targets: ["q_proj"] } });
  for (let i = 0; i < 5; i++) await engine.open(MODEL);
  const copy = fresh();
  cpSync(MODEL, copy, { recursive: true });
  await expect(engine.open(copy)).rejects.toThrow(/Not enough memory for the weights/);
});

test.each(["peft", "hf"])("an export as %s does what the adapter did", async (format) => {
  const actor = await (await testEngine()).open(MODEL, {
    trainable: true,
    lora: { rank: 2, alpha: 7, targets: ["v_proj", "down_proj"] },
  });
  const trained = await teach(actor);
  const folder = fresh();
  await actor.save(folder, format);
  expectClose(await (await (await testEngine()).open(folder)).score(ROWS), trained, 1e-5);
});

test.each([LORA, { trainable: true }])("a checkpoint restores the optimiser too: %j", async (options) => {
  const engine = await testEngine();
  const [first, second] = [await engine.open(MODEL, options), await engine.open(MODEL, { ...options, seed: 9 })];
  await teach(first);
  const folder = fresh();
  await first.save(folder);
  await second.load(folder);
  expect(await teach(second)).toEqual(await teach(first));
});

test("an adapter that would not be applied in full is refused", async () => {
  const engine = await testEngine();
  const folder = fresh();
  await (await engine.open(MODEL, LORA)).save(folder, "peft");
  const [config, weights] = ["adapter_config.json", "adapter_model.safetensors"].map((name) => join(folder, name));
  const original = json(config);
  for (const [change, message] of [
    [{ use_dora: true }, /use_dora/],
    [{ rank_pattern: { q_proj: 1 } }, /rank_pattern/],
    [{ r: 3 }, /has the shape/],
    [{ peft_type: "IA3" }, /only LORA/],
  ]) {
    writeFileSync(config, JSON.stringify({ ...original, ...change }));
    await expect(engine.open(folder)).rejects.toThrow(message);
  }
  writeFileSync(config, JSON.stringify(original));
  writeFileSync(weights, readFileSync(weights, "latin1").replaceAll("up_proj", "xx_proj"), "latin1");
  await expect(engine.open(folder)).rejects.toThrow(/holds model.layers.0.mlp.xx_proj/);
  await expect(engine.open(MODEL, { trainable: true, lora: { rank: 1, targets: ["qproj"] } })).rejects.toThrow(
    /cannot target qproj/,
  );
});
