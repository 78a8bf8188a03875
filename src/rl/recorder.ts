/** The policy that a gym sees: it passes calls on, and records them as an episode. */
import { type Chat, type ChatReply, type ChatRequest, ContextError } from "../chat/chat.js";
import { InputError, messageOf } from "../common/errors.js";
import { deriveSeed } from "../common/random.js";
import { EPISODE_FORMAT, type Episode, type Turn } from "../episode/episode.js";
import type { Message, Prompt } from "../text/tokenizer.js";
import { addNumbers, addReward, checkActOptions, checkPrompt, toGrade } from "./checks.js";
import type { ActOptions, Policy, Reply } from "./gym.js";

/** Thrown into a gym when whoever plays has no more to say. The episode ends with what it has earned. */
export class Resignation extends Error {}

class TurnLimit extends Error {}

export interface Recorder {
  policy: Policy;
  /** From what `play` returned. */
  finish(result: unknown): Episode;
  /** From what `play` threw. */
  fail(error: unknown, stop?: Episode["stop"]): Episode;
}

export interface RecorderOptions extends Pick<Episode, "task" | "split" | "group"> {
  seed: number;
  maxTurns: number;
  ask(request: ChatRequest): Promise<ChatReply>;
  encode: Chat["encode"];
  /** The stack to keep for a fault that has none. */
  definition: string | undefined;
}

function sameMessage(a: Message, b: Message): boolean {
  return (
    a.role === b.role &&
    a.content === b.content &&
    a.toolCallId === b.toolCallId &&
    (a.toolCalls === b.toolCalls || JSON.stringify(a.toolCalls) === JSON.stringify(b.toolCalls))
  );
}

export function createRecorder(options: RecorderOptions): Recorder {
  const turns: Turn[] = [];
  /** The last turn's prompt with its reply, as messages and as tokens. */
  let conversation: Message[] = [];
  let tokens: readonly number[] | undefined;
  let pending: Promise<unknown> | undefined;
  let ended = false;

  function describe(prompt: Prompt): { request: ChatRequest; continues: boolean } {
    const messages = checkPrompt(prompt);
    const known = conversation.length;
    const continues =
      known > 0 && messages.length >= known && conversation.every((message, i) => sameMessage(message, messages[i]));
    // Copies, since the gym may go on to change its own list.
    const copied = messages.map((message, i) => (continues && i < known ? conversation[i] : { ...message }));
    const history = continues && tokens ? { tokens, replyAt: known - 1 } : undefined;
    return { request: { messages: copied, turns, seed: deriveSeed(options.seed, turns.length), history }, continues };
  }

  async function act(prompt: Prompt, actOptions: ActOptions = {}): Promise<Reply> {
    if (ended) throw new InputError("The episode is over.");
    if (turns.length >= options.maxTurns) {
      throw new TurnLimit(`The episode has had ${turns.length} turns. End it sooner, or raise rollout.maxTurns.`);
    }
    const { maxTokens, choices } = checkActOptions(actOptions);
    const { request, continues } = describe(prompt);
    request.maxTokens = maxTokens;
    request.choices = choices;
    const { text, stop, sampled } = await options.ask(request);
    if (ended) throw new InputError("The episode is over.");
    const turn: Turn = {
      messages: request.messages.slice(continues ? conversation.length : 0),
      continues,
      reply: text,
      stop,
      rewards: {},
      info: undefined,
      sampled,
    };
    turns.push(turn);
    conversation = [...request.messages, { role: "assistant", content: text }];
    tokens =
      sampled &&
      (sampled.extends
        ? (tokens as number[]).concat(sampled.prompt, sampled.tokens)
        : sampled.prompt.concat(sampled.tokens));
    return {
      text,
      stop,
      message: { role: "assistant", content: text },
      reward(reward) {
        if (!ended) addReward(turn.rewards, reward);
      },
      note(info) {
        if (!ended) turn.info = turn.info ? { ...turn.info, ...info } : info;
      },
    };
  }

  function close(ending: Pick<Episode, "outcome" | "stop"> & Partial<Episode>): Episode {
    ended = true;
    const { task, split, group } = options;
    return { format: EPISODE_FORMAT, task, split, group, turns, rewards: {}, metrics: {}, ...ending };
  }

  /** The stack of a fault found after the gym's code has returned shows only ours, so the definition stands in. */
  function unscored(message: string, stop: Episode["stop"], stack?: string): Episode {
    return close({
      outcome: "unscored",
      stop,
      cause: { message, stack: stack ?? (options.definition && `${message}\n${options.definition}`) },
    });
  }

  function grade(result: unknown): Episode {
    const { reward, success, metrics = {}, unscored: reason, next } = toGrade(result);
    if (reason !== undefined) return unscored(String(reason), "error");
    const turnsEarned = turns.some(({ rewards }) => Object.keys(rewards).length > 0);
    if (result === undefined && !turnsEarned) {
      throw new TypeError("The gym gave no reward: it returned undefined, and rewarded no turn.");
    }
    // A graded episode is finished. To bootstrap as well would count its outcome twice.
    const cutoff = next !== undefined && reward === undefined && success === undefined;
    return close({
      outcome: success === undefined ? "scored" : success ? "success" : "failure",
      stop: cutoff ? "cutoff" : "done",
      rewards: reward !== undefined ? addReward({}, reward) : success === undefined ? {} : { success: Number(success) },
      metrics: addNumbers({}, metrics, "metric"),
      next: cutoff ? options.encode?.(describe(next).request) : undefined,
    });
  }

  return {
    policy: {
      act(prompt, actOptions) {
        // Calls made at once take their turns in order.
        const run = () => act(prompt, actOptions);
        const reply = pending ? pending.then(run, run) : run();
        const settle = () => {
          if (pending === reply) pending = undefined;
        };
        pending = reply;
        reply.then(settle, settle);
        return reply;
      },
    },
    finish(result) {
      try {
        return grade(result);
      } catch (error) {
        return unscored(messageOf(error), "error");
      }
    },
    fail(error, stop = "error") {
      if (error instanceof Resignation) return close({ outcome: "scored", stop: "cutoff" });
      const message = messageOf(error);
      const limit = error instanceof ContextError ? "context" : error instanceof TurnLimit ? "cutoff" : undefined;
      if (!limit) return unscored(message, stop, stop === "error" ? (error as Error | undefined)?.stack : undefined);
      // A policy that talks on until it meets a limit has failed. It must not escape that by going unscored.
      return turns.length > 0
        ? close({ outcome: "failure", stop: limit, cause: { message } })
        : unscored(message, limit);
    },
  };
}
