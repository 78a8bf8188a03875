/** Ways to write a gym: in full, as one prompt and a reward, or as a world that takes steps. */
import { InputError } from "../common/errors.js";
import type { Random } from "../common/random.js";
import { isRecord } from "../common/schema.js";
import { fieldOf } from "../data/rows.js";
import { checkPrompt } from "../rl/checks.js";
import {
  type AnyGym,
  definitions,
  type Grade,
  type Gym,
  type PlayContext,
  type Result,
  type Reward,
} from "../rl/gym.js";
import { type Message, type Prompt, toMessages } from "../text/tokenizer.js";

type Row = Record<string, unknown>;
type NoOptions = Record<string, never>;
type Awaitable<T> = T | Promise<T>;
/** What the helpers pass on to the gym as it is. */
type Common<Task, Options> = Omit<Gym<Task, Options>, "name" | "play" | "state"> & { name?: string };

export function checkGym(gym: unknown, what: string): AnyGym {
  if (isRecord(gym) && typeof gym.play === "function" && typeof gym.name === "string") return gym as unknown as AnyGym;
  throw new InputError(`${what} is not a gym. Make one with singleTurn, world or defineGym, from "rollcraft".`);
}

function defined<G extends AnyGym>(gym: G, by: (...args: never[]) => unknown): G {
  const site: { stack?: string } = {};
  Error.captureStackTrace(site, by);
  definitions.set(
    checkGym(gym, "An object without a name and a play function"),
    (site.stack ?? "").replace(/^.*\n/, ""),
  );
  return gym;
}

export function defineGym<Task, Options = NoOptions, State = undefined>(
  gym: Gym<Task, Options, State>,
): Gym<Task, Options, State> {
  return defined(gym, defineGym);
}

export interface SingleTurn<Task, Options> extends Common<Task, Options> {
  /** The default is the task's field `prompt`. */
  prompt?(task: Task, options: Options): Prompt;
  /** Constrains the reply to one of these texts. */
  choices?: readonly string[];
  reward(reply: string, task: Task, context: PlayContext<Options, undefined>): Awaitable<Exclude<Result, undefined>>;
}

function promptField(task: unknown): Prompt {
  const prompt = isRecord(task) ? fieldOf(task, "prompt") : task;
  if (prompt === undefined || prompt === null || prompt === "") {
    throw new TypeError(
      `There is no prompt${isRecord(task) ? ` among the fields (${Object.keys(task).join(", ")})` : ""}, or it is empty.`,
    );
  }
  return prompt as Prompt;
}

/** Makes the row's prompt once, so that a field which it lacks cannot slip in as the word "undefined". */
function checkRow(row: Row, promptOf: (row: Row) => Prompt): void {
  let missing: string | undefined;
  const watched = new Proxy(row, {
    get(target, key) {
      if (typeof key === "string" && !(key in target)) missing ??= key;
      return Reflect.get(target, key);
    },
  });
  const messages = checkPrompt(promptOf(watched));
  if (
    missing &&
    messages.some(({ content }) => content.includes("undefined")) &&
    !JSON.stringify(row).includes("undefined")
  ) {
    throw new TypeError(`The prompt uses the field ${missing}, and this row has only ${Object.keys(row).join(", ")}.`);
  }
}

/** One prompt, one reply, one reward. */
export function singleTurn<Task = Row, Options = NoOptions>(spec: SingleTurn<Task, Options>): Gym<Task, Options> {
  const { prompt = promptField, choices, reward, name = "single-turn", ...rest } = spec;
  if (typeof reward !== "function") throw new InputError("singleTurn needs a reward function.");
  const gym: Gym<Task, Options> = {
    fromRow(row, options) {
      checkRow(row, (watched) => prompt(watched as Task, options));
      return row as Task;
    },
    ...rest,
    name,
    async play(task, policy, context) {
      const { text } = await policy.act(prompt(task, context.options), { choices });
      return context.guard(() => reward(text, task, context));
    },
  };
  return defined(gym, singleTurn);
}

export interface Step extends Pick<Grade, "success" | "metrics"> {
  /** Of this turn. */
  reward?: Reward;
  /** What the policy sees next. Without it, the episode is over. */
  observation?: Prompt;
}

export interface World<Task, Options, Scene> extends Common<Task, Options> {
  /** An episode that has not ended by then is cut off. */
  maxTurns: number;
  /** Whether the policy sees the whole conversation, which is the default, or only the latest observation. */
  history?: boolean;
  /** `scene` is the episode's own, for `step` to change. */
  start(task: Task, context: { options: Options; random: Random }): Awaitable<{ scene: Scene; observation: Prompt }>;
  step(scene: Scene, action: string, context: PlayContext<Options, undefined>): Awaitable<Step>;
}

/** A world that answers each action with a reward and the next observation. */
export function world<Task = Row, Options = NoOptions, Scene = unknown>(
  spec: World<Task, Options, Scene>,
): Gym<Task, Options> {
  const { maxTurns, history = true, start, step, name = "world", ...rest } = spec;
  if (!(maxTurns >= 1) || typeof start !== "function" || typeof step !== "function") {
    throw new InputError("world needs maxTurns, start and step.");
  }
  const gym: Gym<Task, Options> = {
    fromRow: (row) => row as Task,
    ...rest,
    name,
    async play(task, policy, context) {
      const { scene, observation: first } = await context.guard(() => start(task, context));
      let messages: readonly Message[] = toMessages(first);
      for (let turn = 1; ; turn++) {
        const reply = await policy.act(messages);
        const { reward, observation, success, metrics } = await context.guard(() => step(scene, reply.text, context));
        if (reward !== undefined) reply.reward(reward);
        // As in `singleTurn`, success earns 1 only where no reward is given.
        const grade = { success, metrics, reward: reward === undefined || success === undefined ? undefined : {} };
        if (observation === undefined) return grade;
        messages = history ? [...messages, reply.message, ...toMessages(observation)] : toMessages(observation);
        if (turn >= maxTurns) return { ...grade, next: messages };
      }
    },
  };
  return defined(gym, world);
}
