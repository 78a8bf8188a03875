// A single-turn gym: which of four numbers is the largest?
//     npx rollcraft train examples/largest.ts
import { singleTurn } from "rollcraft";

function question(random: () => number): number[] {
  const numbers = new Set<number>();
  while (numbers.size < 4) numbers.add(10 + Math.floor(90 * random()));
  return [...numbers];
}

export default singleTurn({
  name: "largest",
  // Training never draws one of the 200 questions that are held out.
  tasks: { train: question, eval: 200 },
  prompt: (numbers) => `Which is the largest: ${numbers.join(", ")}?`,
  reward: (reply, numbers) => Number(/\d+/.exec(reply)?.[0]) === Math.max(...numbers),
  recipe: {
    model: "HuggingFaceTB/SmolLM2-135M-Instruct",
    steps: 30,
    batch: { tasks: 12, group: 8 },
    sampling: { maxTokens: 8 },
    optimizer: { lr: { from: 6e-4, to: 1e-4, warmup: 5 } },
  },
});
