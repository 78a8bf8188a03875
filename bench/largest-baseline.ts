// What examples/largest.ts scores without learning anything but the format, on its held-out questions.
//     npx jiti bench/largest-baseline.ts
import { evaluate } from "../dist/index.js";

// The base model repeats the question before it answers, so it needs far more room than training gives it.
const { episodes } = await evaluate("examples/largest.ts", { greedy: true, sampling: { maxTokens: 256 } });
const numbersIn = (text: string): number[] => (text.match(/\d+/g) ?? []).map(Number);
const cases = episodes.map(({ turns: [{ messages, reply }] }) => ({
  answer: Math.max(...numbersIn(messages[0].content)),
  said: numbersIn(reply),
}));
const percent = (isRight: (one: (typeof cases)[number]) => boolean): number =>
  (100 * cases.filter(isRight).length) / cases.length;

console.table({
  "the first number in the reply": percent(({ answer, said }) => said[0] === answer),
  "the last number in the reply": percent(({ answer, said }) => said.at(-1) === answer),
  "always the commonest answer": Math.max(...cases.map(({ answer }) => percent((one) => one.answer === answer))),
});
console.log(
  `${episodes.filter(({ turns }) => turns[0].stop === "length").length} of ${episodes.length} replies were cut short.`,
);
