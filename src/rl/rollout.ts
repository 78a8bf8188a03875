/**
 * Plays many episodes at once. Their calls are gathered until every running episode waits for the policy, and then
 * answered as one batch, in the order of the episodes. So timing has no say in what a batch holds, unless a gym keeps
 * the others waiting for longer than `linger`.
 */
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Chat, ChatReply, ChatRequest } from "../chat/chat.js";
import { createRandom, deriveSeed } from "../common/random.js";
import type { Episode } from "../episode/episode.js";
import { type AnyGym, definitions, type PlayContext } from "./gym.js";
import { createRecorder, type Recorder } from "./recorder.js";
import type { Settings } from "./settings.js";
import type { Job } from "./tasks.js";
import { callWithin, Timeout } from "./time-limit.js";

export interface Play extends Job {
  group: number;
  seed: number;
}

export interface RolloutOptions {
  gym: AnyGym;
  chat: Chat;
  settings: Pick<Settings, "gym" | "rollout">;
  state: unknown;
  split: Episode["split"];
  signal?: AbortSignal;
}

interface Running {
  index: number;
  recorder: Recorder;
  /** Made only if the gym asks for its signal. */
  controller?: AbortController;
  call?: { request: ChatRequest; resolve(reply: ChatReply): void; reject(error: Error): void };
  /** How long the gym has been at work since the policy last answered it. */
  busySeconds: number;
}

const TICK_SECONDS = 0.05;

/** Each task `size` times, as one group. */
export function grouped(jobs: readonly Job[], size: number, seed: number): Play[] {
  return jobs.flatMap((job, group) =>
    Array.from({ length: size }, (_, member) => ({ ...job, group, seed: deriveSeed(seed, group, member) })),
  );
}

export async function rollOut(
  plays: readonly Play[],
  { gym, chat, settings, state, split, signal }: RolloutOptions,
): Promise<Episode[]> {
  const { concurrency, timeout, linger, maxTurns } = settings.rollout;
  const episodes = new Array<Episode>(plays.length);
  /** In the order of their indices, since that is the order in which they start. */
  const running = new Set<Running>();
  const session = {};
  let [started, waiting] = [0, 0];
  let wake = () => {};

  function end(one: Running, episode: () => Episode): void {
    if (!running.delete(one)) return;
    if (one.call) waiting--;
    episodes[one.index] = episode();
    wake();
  }

  function start(index: number): void {
    const { id, task, group, seed } = plays[index];
    const ask = (request: ChatRequest) =>
      new Promise<ChatReply>((resolve, reject) => {
        one.call = { request, resolve, reject };
        if (++waiting === running.size) wake();
      });
    const recorder = createRecorder({
      task: id,
      split,
      group,
      seed,
      maxTurns,
      ask,
      encode: chat.encode,
      definition: definitions.get(gym),
    });
    const one: Running = { index, recorder, busySeconds: 0, call: undefined };
    const context: PlayContext<unknown, unknown> = {
      options: settings.gym,
      state: state as Readonly<unknown>,
      split,
      random: createRandom(deriveSeed(seed, "gym")),
      get signal() {
        one.controller ??= new AbortController();
        return one.controller.signal;
      },
      guard: (call) => callWithin(timeout, call),
    };
    running.add(one);
    // A copy, so that a gym which changes its task cannot change it for the rest of the group.
    (async () => gym.play(structuredClone(task), recorder.policy, context))().then(
      (result) => end(one, () => recorder.finish(result)),
      (error) => end(one, () => recorder.fail(error, error instanceof Timeout ? "timeout" : "error")),
    );
  }

  /** Counts ticks rather than reading a clock, so that an episode is not blamed while another blocks the thread. */
  function tick(): void {
    for (const one of running) {
      if (one.call) continue;
      one.busySeconds += TICK_SECONDS;
      if (one.busySeconds <= timeout) continue;
      end(one, () => one.recorder.fail(new Timeout(timeout), "timeout"));
      one.controller?.abort(new Timeout(timeout));
    }
    wake();
  }

  async function answer(): Promise<void> {
    const asking = [...running].filter(({ call }) => call);
    const calls = asking.map(({ call }) => call as NonNullable<Running["call"]>);
    const replies = await chat.reply(
      calls.map(({ request }) => request),
      { session, signal },
    );
    replies.forEach((reply, i) => {
      if (!running.has(asking[i])) return;
      asking[i].call = undefined;
      asking[i].busySeconds = 0;
      waiting--;
      if (reply instanceof Error) calls[i].reject(reply);
      else calls[i].resolve(reply);
    });
  }

  const ticker = setInterval(tick, 1000 * TICK_SECONDS);
  try {
    while (started < plays.length || running.size > 0) {
      while (started < plays.length && running.size < concurrency) start(started++);
      // Lets the gyms run on, and signals and timers be heard.
      await nextTurn();
      signal?.throwIfAborted();
      if (running.size === 0 || (started < plays.length && running.size < concurrency)) continue;
      const overdue = () => [...running].every(({ call, busySeconds }) => call || busySeconds > linger);
      if (waiting === running.size || (waiting > 0 && overdue())) await answer();
      else
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
    }
    return episodes;
  } finally {
    clearInterval(ticker);
    for (const one of running) {
      end(one, () => one.recorder.fail(new Error("The run stopped.")));
      one.controller?.abort();
    }
  }
}
