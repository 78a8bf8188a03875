/**
 * Plays many episodes at once. Their calls are gathered until every running episode waits for a model, and then
 * answered as one batch, in the order of the episodes. So timing has no say in what a batch holds, unless a gym keeps
 * the others waiting for longer than `linger`.
 */
import { setImmediate as nextTurn } from "node:timers/promises";
import type { Chat, ChatReply, ChatRequest } from "../chat/chat.js";
import { createRandom, deriveSeed } from "../common/random.js";
import type { Episode } from "../episode/episode.js";
import { checkActOptions, checkPrompt } from "./checks.js";
import { type AnyGym, definitions, type PlayContext } from "./gym.js";
import { createRecorder, type Recorder } from "./recorder.js";
import type { Settings } from "./settings.js";
import type { Job } from "./tasks.js";
import { callWithin, Timeout } from "./time-limit.js";

export interface Play extends Job {
  group: number;
  seed: number;
}

export interface Players {
  policy: Chat;
  /** Answers the gym's own questions. It is no part of an episode. */
  judge: Chat;
}

export interface RolloutOptions extends Players {
  gym: AnyGym;
  settings: Pick<Settings, "gym" | "rollout">;
  state: unknown;
  split: Episode["split"];
  signal?: AbortSignal;
}

interface Call {
  to: Chat;
  request: ChatRequest;
  resolve(reply: ChatReply): void;
  reject(error: Error): void;
}

interface Running {
  index: number;
  recorder: Recorder;
  /** Made only if the gym asks for its signal. */
  controller?: AbortController;
  calls: Call[];
  /** How long the gym has been at work since a model last answered it. */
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
  { gym, policy, judge, settings, state, split, signal }: RolloutOptions,
): Promise<Episode[]> {
  const { concurrency, timeout, linger, maxTurns } = settings.rollout;
  const episodes = new Array<Episode>(plays.length);
  /** In the order of their indices, since that is the order in which they start. */
  const running = new Set<Running>();
  const session = {};
  let started = 0;
  let wake = () => {};

  function end(one: Running, episode: () => Episode): void {
    if (!running.delete(one)) return;
    episodes[one.index] = episode();
    wake();
  }

  function start(index: number): void {
    const { id, task, group, seed } = plays[index];
    const ask = (to: Chat, request: ChatRequest) =>
      new Promise<ChatReply>((resolve, reject) => {
        one.calls.push({ to, request, resolve, reject });
        wake();
      });
    const recorder = createRecorder({
      task: id,
      split,
      group,
      seed,
      maxTurns,
      ask: (request) => ask(policy, request),
      encode: policy.encode,
      definition: definitions.get(gym),
    });
    const one: Running = { index, recorder, busySeconds: 0, calls: [] };
    const context: PlayContext<unknown, unknown> = {
      options: settings.gym,
      state: state as Readonly<unknown>,
      split,
      random: createRandom(deriveSeed(seed, "gym")),
      get signal() {
        one.controller ??= new AbortController();
        return one.controller.signal;
      },
      async judge(prompt, options = {}) {
        return (await ask(judge, { ...checkActOptions(options), messages: checkPrompt(prompt), seed })).text;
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
      if (one.calls.length > 0) continue;
      one.busySeconds += TICK_SECONDS;
      if (one.busySeconds <= timeout) continue;
      end(one, () => one.recorder.fail(new Timeout(timeout), "timeout"));
      one.controller?.abort(new Timeout(timeout));
    }
    wake();
  }

  async function answer(waiting: readonly Running[]): Promise<void> {
    const all = waiting.flatMap((one) => one.calls);
    const replies = new Map<Call, ChatReply | Error>();
    for (const chat of new Set(all.map(({ to }) => to))) {
      const calls = all.filter(({ to }) => to === chat);
      const answers = await chat.reply(
        calls.map(({ request }) => request),
        { session, signal },
      );
      for (const [i, call] of calls.entries()) replies.set(call, answers[i]);
    }
    for (const one of waiting) {
      one.calls = one.calls.filter((call) => !replies.has(call));
      one.busySeconds = 0;
    }
    for (const [{ resolve, reject }, reply] of replies) {
      if (reply instanceof Error) reject(reply);
      else resolve(reply);
    }
  }

  const nextChange = () =>
    new Promise<void>((resolve) => {
      wake = resolve;
    });
  const ticker = setInterval(tick, 1000 * TICK_SECONDS);
  try {
    while (started < plays.length || running.size > 0) {
      while (started < plays.length && running.size < concurrency) start(started++);
      // Lets the gyms run on, and signals and timers be heard.
      await nextTurn();
      signal?.throwIfAborted();
      if (running.size === 0 || (started < plays.length && running.size < concurrency)) continue;
      const waiting = [...running].filter(({ calls }) => calls.length > 0);
      const ready = [...running].every(({ calls, busySeconds }) => calls.length > 0 || busySeconds > linger);
      await (ready && waiting.length > 0 ? answer(waiting) : nextChange());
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
