/** The interface of a gym. The built-in ones use nothing else. */
import type { z } from "zod";
import type { Random } from "../common/random.js";
import type { Episode, Turn } from "../episode/episode.js";
import type { Message, Prompt } from "../text/tokenizer.js";
import type { Recipe } from "./settings.js";

/** A number, or named parts that add up. */
export type Reward = number | Record<string, number>;

export interface Reply {
  text: string;
  /** Append it to the messages, and add more, to go on with the same conversation. */
  message: Message;
  /** `length` means that the token limit cut it short. */
  stop: "end" | "length";
  /** Gives this turn a reward of its own. */
  reward(reward: Reward): void;
  /** Keeps plain data with the turn, such as why a command was refused. */
  note(info: Record<string, unknown>): void;
}

export interface ActOptions {
  maxTokens?: number;
  /** Constrains the reply to one of these texts. */
  choices?: readonly string[];
}

export interface Policy {
  act(prompt: Prompt, options?: ActOptions): Promise<Reply>;
}

export interface Grade {
  /** Beside what the turns earned. Without it, success earns 1. */
  reward?: Reward;
  success?: boolean;
  /** Averaged over each batch and logged. */
  metrics?: Record<string, number>;
  /** Why the episode cannot be graded. For faults that are not the policy's. */
  unscored?: string;
  /** For an episode that was cut off without a grade: the prompt that would have come next. */
  next?: Prompt;
}

/** A number is the reward, and a boolean is success. Nothing at all will do if the turns were rewarded. */
export type Result = Grade | number | boolean | undefined;

export interface PlayContext<Options, State> {
  options: Options;
  /** The same for all episodes of a batch. */
  state: Readonly<State>;
  split: "train" | "eval";
  /** Seeded by the run and the episode. */
  random: Random;
  /** Aborts when the episode times out or the run stops. */
  readonly signal: AbortSignal;
  /** The greedy reply of a frozen model: the setting `judge`, or else the model as it was before training. */
  judge(prompt: Prompt, options?: ActOptions): Promise<string>;
  /** Calls a function under the time limit, which then stops even an endless loop in its synchronous part. */
  guard<T>(call: () => T): T;
}

/** Tasks are plain data. One without an `id` gets a hash of its contents. */
export interface TaskSets<Task> {
  /** A list, or a function that makes one task from a seeded source of randomness. */
  train?: readonly Task[] | ((random: Random) => Task);
  /** A list, or how many of the training tasks to hold out. They are the same for every seed. */
  eval?: readonly Task[] | number;
}

export interface Gym<Task = Record<string, unknown>, Options = Record<string, never>, State = undefined> {
  name: string;
  /** A zod schema of the settings under `gym`. */
  options?: z.ZodType<Options>;
  /** The options that evaluation does not take over from training. */
  trainingOptions?: readonly string[];
  tasks?: TaskSets<Task> | ((options: Options) => TaskSets<Task> | Promise<TaskSets<Task>>);
  /** Makes a task from a row of `--data`, or throws to say what is wrong with the row. */
  fromRow?(row: Record<string, unknown>, options: Options): Task;
  play(task: Task, policy: Policy, context: PlayContext<Options, State>): Promise<Result> | Promise<void>;
  /** Plain data that lasts across batches, and is saved with each checkpoint. */
  state?: { initial: State; update(state: State, episodes: readonly Episode[], options: Options): State };
  recipe?: Recipe;
  /** Recipes that take the place of `recipe`. One named `pretrained` does so for any model but the tiny one. */
  presets?: Record<string, Recipe>;
  /** Texts with all the words that the tiny model needs. */
  vocabulary?(options: Options): readonly string[];
  /** The metric that counts. The default is `success` if there is one, else `reward`. */
  score?: string;
  /** Pictures of an episode in text: the start, and one after each turn. */
  frames?(episode: { turns: readonly Turn[] }, options: Options): string[];
  /** What a person needs to know to play. */
  help?: string;
}

// biome-ignore lint/suspicious/noExplicitAny: the trainer never looks into a gym's own types
export type AnyGym = Gym<any, any, any>;

/** Where each gym was defined. A fault that has no stack of its own, such as a hang, points there. */
export const definitions = new WeakMap<AnyGym, string>();
