// A training loop of your own on the engine contract: GRPO that teaches a model to end its reply early.
//     npx jiti examples/own-loop.ts [MODEL] [STEPS]
import { createLocalEngine } from "rollcraft/engine";

const [model = "HuggingFaceTB/SmolLM2-135M-Instruct", steps = "12"] = process.argv.slice(2);
const GROUP = 8;

const engine = await createLocalEngine();
const actor = await engine.open(model, { trainable: true, lora: { rank: 8 } });
const { tokenizer } = actor;
const prompt = tokenizer.encode(tokenizer.render([{ role: "user", content: "Say hello." }]));

for (let step = 1; step <= Number(steps); step++) {
  const requests = Array.from({ length: GROUP }, (_, i) => ({ prompt, seed: step * GROUP + i, maxTokens: 24 }));
  const samples = await actor.sample(requests);

  const rewards = samples.map(({ tokens }) => -tokens.length);
  const mean = rewards.reduce((a, b) => a + b) / GROUP;
  const deviation = Math.sqrt(rewards.reduce((total, reward) => total + (reward - mean) ** 2, 0) / (GROUP - 1));

  // Losses are sums over tokens, so the averaging goes into the weights.
  const rows = samples.map(({ tokens, logprobs }, i) => ({
    tokens: [...prompt, ...tokens],
    targets: tokens.map((_, at) => prompt.length + at),
    logprobs,
    advantages: tokens.map(() => (rewards[i] - mean) / (deviation + 1e-4)),
    weights: tokens.map(() => 1 / (GROUP * tokens.length)),
  }));
  await actor.accumulate(rows, { kind: "policy", low: 0.8, high: 1.2 });
  await actor.step({ lr: 5e-4 });
  console.log(`step ${step}: ${-mean} tokens a reply, such as ${JSON.stringify(tokenizer.decode(samples[0].tokens))}`);
}
await engine.dispose();
