// A multi-turn gym with a tool: the answer is in a table that only the tool can read.
//     npx rollcraft train examples/lookup.ts
import { defineGym, type Message } from "rollcraft";

const NAMES = ["Ada", "Ben", "Cleo", "Dev", "Eva", "Finn", "Gus", "Hana", "Ivo", "Jo", "Kai", "Lena"];
const INSTRUCTIONS: Message[] = [
  { role: "system", content: "Write room(NAME) to look up a person's room. Then reply with the number only." },
  { role: "user", content: "Where is Zoe?" },
  { role: "assistant", content: "room(Zoe)" },
];

export default defineGym({
  name: "lookup",
  tasks: {
    train: (random) => ({ name: NAMES[Math.floor(random() * NAMES.length)], room: 10 + Math.floor(random() * 90) }),
    eval: 40,
  },
  async play({ name, room }, policy) {
    const messages: Message[] = [...INSTRUCTIONS, { role: "user", content: `Where is ${name}?` }];
    for (let calls = 0; calls < 3; calls++) {
      const reply = await policy.act(messages);
      const asked = /room\((\w+)\)/i.exec(reply.text)?.[1];
      if (asked === undefined) return Number(/\d+/.exec(reply.text)?.[0]) === room;
      // A turn can earn a reward of its own: the first call helps if it asks for the right person.
      reply.reward({ call: calls === 0 && asked === name ? 0.3 : -0.1 });
      // With the reply appended, the conversation goes on from the very tokens that were sampled.
      messages.push(reply.message, {
        role: "tool",
        content: asked === name ? `${name} is in room ${room}.` : "Nobody.",
      });
    }
    return false;
  },
  recipe: {
    model: "HuggingFaceTB/SmolLM2-135M-Instruct",
    steps: 20,
    batch: { tasks: 4, group: 8 },
    sampling: { maxTokens: 8 },
    optimizer: { lr: 3e-4 },
  },
});
