/** A gym's tasks, with stable ids, and with no evaluation task among those for training. */
import { createHash } from "node:crypto";
import { InputError, messageOf } from "../common/errors.js";
import { range } from "../common/numbers.js";
import { createRandom, deriveSeed, type Random, shuffled } from "../common/random.js";
import { isRecord } from "../common/schema.js";
import { fieldOf, readRows } from "../data/rows.js";
import type { AnyGym } from "./gym.js";
import type { Settings } from "./settings.js";

export interface Job {
  id: string;
  task: unknown;
}

export interface Tasks {
  /** The tasks at `count` places of an endless, seeded order. Absent if the gym has none for training. */
  train?(seed: number, from: number, count: number): Job[];
  /** How many there are, unless they are generated. */
  trainCount?: number;
  eval: Job[];
}

const HOLDOUT_SHARE = 0.1;
const MAX_HOLDOUT = 200;

function digest(text: string): string {
  return createHash("sha256").update(text).digest("hex").slice(0, 16);
}

function identify(task: unknown): Job {
  const id = isRecord(task) ? fieldOf(task, "id") : undefined;
  if ((typeof id === "string" && id !== "") || typeof id === "number") return { id: String(id), task };
  const ordered = (_: string, value: unknown) => (isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value);
  return { id: digest(JSON.stringify(task, ordered) ?? ""), task };
}

/** Goes through the items in a new order each time round. */
export function cycle<T>(items: readonly T[]): (seed: number, from: number, count: number) => T[] {
  let known: { key: number; order: T[] } | undefined;
  return (seed, from, count) =>
    range(count, from).map((place) => {
      const key = deriveSeed(seed, "epoch", Math.floor(place / items.length));
      if (known?.key !== key) known = { key, order: shuffled(items, createRandom(key)) };
      return known.order[place % items.length];
    });
}

async function readJobs(gym: AnyGym, file: string): Promise<Job[]> {
  if (!gym.fromRow) throw new InputError(`The gym ${gym.name} makes its own tasks and takes no data file.`);
  const seen = new Map<string, { where: string; text: string }>();
  return (await readRows(file)).map(({ fields, where }) => {
    let job: Job;
    try {
      job = identify(gym.fromRow?.(fields));
    } catch (error) {
      throw new InputError(`${where}: ${messageOf(error)}`);
    }
    const [earlier, text] = [seen.get(job.id), digest(JSON.stringify(fields))];
    if (earlier && earlier.text !== text && isRecord(job.task) && String(fieldOf(job.task, "id")) === job.id) {
      throw new InputError(`${where}: the id ${job.id} is taken by another row (${earlier.where}).`);
    }
    seen.set(job.id, { where, text });
    return job;
  });
}

/** By a hash of the id, so that the seed and the order of the rows make no difference. */
function holdOut(jobs: readonly Job[]): Job[] {
  const distinct = [...new Map(jobs.map((job) => [digest(job.id), job]))].sort(([a], [b]) => (a < b ? -1 : 1));
  const count = Math.min(MAX_HOLDOUT, Math.ceil(HOLDOUT_SHARE * distinct.length), distinct.length - 1);
  return distinct.slice(0, count).map(([, job]) => job);
}

function generated(make: (random: Random) => unknown, taken: ReadonlySet<string>): Tasks["train"] {
  return (seed, from, count) =>
    range(count, from).map((place) => {
      const random = createRandom(deriveSeed(seed, "task", place));
      for (let attempt = 0; attempt < 1000; attempt++) {
        const job = identify(make(random));
        if (!taken.has(job.id)) return job;
      }
      throw new InputError("The gym makes only tasks that are also evaluation tasks. Keep some out of tasks.eval.");
    });
}

export async function loadTasks(gym: AnyGym, { data, evalData, gym: options }: Pick<Settings, "data" | "evalData" | "gym">): Promise<Tasks> {
  const own = data ? {} : ((typeof gym.tasks === "function" ? await gym.tasks(options) : gym.tasks) ?? {});
  const listed = (tasks: unknown) => {
    if (Array.isArray(tasks)) return tasks.map(identify);
    throw new InputError(`The tasks of ${gym.name} must look like { train: [...], eval: [...] }.`);
  };
  if (!data && gym.tasks && !own.train && !own.eval) listed(undefined);
  let train = data ? await readJobs(gym, data) : typeof own.train === "function" ? [] : listed(own.train ?? []);
  const evaluation = evalData ? await readJobs(gym, evalData) : data ? holdOut(train) : listed(own.eval ?? []);
  const taken = new Set(evaluation.map(({ id }) => id));
  if (data && !evalData) train = train.filter(({ id }) => !taken.has(id));
  const leaked = train.find(({ id }) => taken.has(id));
  if (leaked) {
    throw new InputError(`The task ${leaked.id} (${JSON.stringify(leaked.task).slice(0, 80)}) is both for training and for evaluation. Remove it from one of them.`);
  }
  if (typeof own.train === "function") return { train: generated(own.train, taken), eval: evaluation };
  return { train: train.length > 0 ? cycle(train) : undefined, trainCount: train.length, eval: evaluation };
}
