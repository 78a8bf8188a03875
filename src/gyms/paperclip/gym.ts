/** Paperclip: read a room, write one command a turn, deliver as many clips as you can. */
import { InputError } from "../../common/errors.js";
import { type Random, randomInt } from "../../common/random.js";
import { Resignation } from "../../rl/recorder.js";
import { defineGym } from "../define.js";
import { frames } from "./frames.js";
import { type Frequencies, frequencies, surprise } from "./novelty.js";
import { observe, RULES, vocabulary } from "./observe.js";
import { type Options, optionsSchema } from "./options.js";
import { classic, pretrained, speakThenAct } from "./recipes.js";
import { apply, COMMANDS, type Command, EFFECTS, opening, parseCommand, type Scene } from "./room.js";
import { solve } from "./solver.js";

interface Task {
  id: string;
  scene: Scene;
  /** Given to evaluation only, to be shown beside the score. */
  optimum?: number;
}

/** Anywhere, at any time, holding no more than the turns gone by could have gathered. */
function randomScene(room: Options, random: Random): Scene {
  const left = 1 + randomInt(random, room.steps);
  const most = Math.floor(Math.min(room.steps / 4, room.steps - left));
  // Squared, so that empty hands, which are the hard case, are common.
  const held = () => Math.floor(random() ** 2 * (most + 1));
  return {
    x: randomInt(random, room.size),
    y: randomInt(random, room.size),
    copper: held(),
    steel: held(),
    clips: held(),
    delivered: 0,
    left,
  };
}

export const paperclip = defineGym<Task, Options, Frequencies>({
  name: "paperclip",
  options: optionsSchema,
  trainingOptions: ["reward", "randomStarts", "novelty", "repeatIsInvalid"],
  recipe: speakThenAct,
  presets: { classic, pretrained },
  score: "clips",
  state: frequencies,
  vocabulary,
  frames,
  help: RULES,

  tasks(room) {
    const { clips, turnsForOne } = solve(room);
    return {
      train(random) {
        if (clips === 0) {
          throw new InputError(
            `This room is impossible: one clip takes ${turnsForOne} turns, and gym.steps is ${room.steps}. Raise it, or move the places closer.`,
          );
        }
        if (random() < room.randomStarts) return { id: "random-start", scene: randomScene(room, random) };
        return { id: "fixed-start", scene: opening(room) };
      },
      eval: [{ id: "room", scene: opening(room), optimum: clips }],
    };
  },

  async play({ scene, optimum }, policy, { options: room, state }) {
    const turns = scene.left;
    const actOptions = { choices: room.constrain ? COMMANDS : undefined };
    let [valid, refused] = [0, 0];
    let last: { command?: Command; result?: string } = {};
    try {
      while (scene.left > 0) {
        const reply = await policy.act(observe(scene, room, last.result), actOptions);
        const command = parseCommand(reply.text);
        const repeated = room.repeatIsInvalid && command !== undefined && command === last.command;
        const effect = apply(scene, repeated ? undefined : command, room);
        const { kind, result } = repeated ? EFFECTS.repeated : effect;
        reply.reward({ turn: room.reward.turn });
        if (kind !== "move") reply.reward({ [kind]: room.reward[kind] });
        if (room.novelty > 0) reply.reward({ novelty: room.novelty * surprise(state, reply.text) });
        last = { command, result };
        reply.note(last);
        if (kind !== "invalid") valid++;
        if (kind === "refused") refused++;
      }
    } catch (error) {
      // A person who stops early keeps what they have delivered.
      if (!(error instanceof Resignation)) throw error;
    }
    const played = Math.max(1, turns - scene.left);
    return {
      metrics: {
        clips: scene.delivered,
        ...(optimum !== undefined && { optimum }),
        valid: valid / played,
        refused: refused / played,
      },
    };
  },
});
