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
  const ordered = (_: string, value: unknown) =>
    isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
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

async function readJobs(gym: AnyGym, file: string, options: unknown): Promise<Job[]> {
  if (!gym.fromRow) throw new InputError(`The gym ${gym.name} makes its own tasks and takes no data file.`);
  const seen = new Map<string, { where: string; text: string }>();
  return (await readRows(file)).map(({ fields, where }) => {
    let job: Job;
    try {
      job = identify(gym.fromRow?.(fields, options));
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

/** By a hash of the id, so that the order of the tasks makes no difference. One is always left for training. */
function holdOut(jobs: readonly Job[], wanted: number | undefined): Job[] {
  const distinct = [...new Map(jobs.map((job) => [digest(job.id), job]))].sort(([a], [b]) => (a < b ? -1 : 1));
  const count = wanted ?? Math.min(MAX_HOLDOUT, Math.ceil(HOLDOUT_SHARE * distinct.length));
  return distinct.slice(0, Math.min(count, distinct.length - 1)).map(([, job]) => job);
}

function drawDistinct(make: (random: Random) => unknown, count: number): Job[] {
  const random = createRandom(deriveSeed(0, "held out"));
  const jobs = new Map<string, Job>();
  for (let attempt = 0; jobs.size < count; attempt++) {
    if (attempt > 100 * count) {
      throw new InputError(
        `The gym makes only ${jobs.size} different tasks, so ${count} cannot be held out. Lower tasks.eval.`,
      );
    }
    const job = identify(make(random));
    jobs.set(job.id, job);
  }
  return [...jobs.values()];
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

function listed(tasks: unknown, gym: AnyGym): Job[] {
  if (Array.isArray(tasks)) return tasks.map(identify);
  throw new InputError(`The tasks of ${gym.name} must look like { train: [...], eval: [...] }.`);
}

/** `data` takes the place of the gym's own tasks, and `evalData` of those for evaluation. */
export async function loadTasks(
  gym: AnyGym,
  { data, evalData, gym: options }: Pick<Settings, "data" | "evalData" | "gym">,
): Promise<Tasks> {
  const own = data ? {} : ((typeof gym.tasks === "function" ? await gym.tasks(options) : gym.tasks) ?? {});
  if (Array.isArray(own)) listed(undefined, gym);
  const make = typeof own.train === "function" ? own.train : undefined;
  const given = data ? await readJobs(gym, data, options) : make ? [] : listed(own.train ?? [], gym);
  const count = typeof own.eval === "number" ? own.eval : undefined;
  const holdsOut = !evalData && (data !== null || count !== undefined);
  let evaluation: Job[];
  if (holdsOut) evaluation = make ? drawDistinct(make, count as number) : holdOut(given, count);
  else evaluation = evalData ? await readJobs(gym, evalData, options) : listed(own.eval ?? [], gym);

  const taken = new Set(evaluation.map(({ id }) => id));
  if (make) return { train: generated(make, taken), eval: evaluation };
  const leaked = holdsOut ? undefined : given.find(({ id }) => taken.has(id));
  if (leaked) {
    throw new InputError(
      `The task ${leaked.id} (${JSON.stringify(leaked.task).slice(0, 80)}) is both for training and for evaluation. Remove it from one of them.`,
    );
  }
  const train = given.filter(({ id }) => !taken.has(id));
  return { train: train.length > 0 ? cycle(train) : undefined, trainCount: train.length, eval: evaluation };
}
