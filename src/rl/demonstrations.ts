/** What SFT learns from: conversations in a file, or the successful episodes of a run. */
import { existsSync, statSync } from "node:fs";
import { z } from "zod";
import { InputError } from "../common/errors.js";
import { parseJson } from "../common/files.js";
import { isRecord, parse } from "../common/schema.js";
import { type DataRow, fieldOf, readRows } from "../data/rows.js";
import { type Episode, episodeSchema, totalReward } from "../episode/episode.js";
import { readInfo } from "../run/info.js";
import { episodeFiles } from "../run/logs.js";
import { type Message, messageSchema } from "../text/tokenizer.js";
import { type Conversation, conversationsOf } from "./algorithms/sft.js";

export interface Demonstration {
  conversations: Conversation[];
  where: string;
}

const REPLY_FIELDS = ["completion", "response", "answer"];

/** With `minReward`, the reward decides. Otherwise the outcome does. */
export function isExemplary(episode: Episode, minReward: number | null): boolean {
  const reward = totalReward(episode);
  return (
    reward !== null &&
    episode.turns.length > 0 &&
    (minReward === null ? episode.outcome === "success" : reward >= minReward)
  );
}

/** Takes OpenAI's spelling of a message too. */
function ownSpelling(message: unknown): unknown {
  if (!isRecord(message)) return message;
  const { role, content, tool_calls: calls, tool_call_id: id, ...rest } = message;
  const toolCalls =
    Array.isArray(calls) && calls.length > 0
      ? calls.map((call) => ({ id: call?.id ?? undefined, ...(call?.function ?? call) }))
      : undefined;
  return {
    toolCalls,
    toolCallId: id ?? undefined,
    ...rest,
    role: typeof role === "string" ? role.toLowerCase() : role,
    content: content ?? (toolCalls && ""),
  };
}

function messagesOf(value: unknown, role: Message["role"], name: string, where: string): Message[] {
  if (typeof value === "number" || (typeof value === "string" && value.trim() !== "")) {
    return [{ role, content: String(value) }];
  }
  if (!Array.isArray(value)) {
    throw new InputError(`${where}: ${name} is empty, or neither text nor a list of messages.`);
  }
  return parse(z.array(messageSchema), value.map(ownSpelling), where, `${name}.`);
}

function conversationOf({ fields, where }: DataRow): Conversation {
  const listed = fieldOf(fields, "messages");
  const replyField = REPLY_FIELDS.find((name) => fieldOf(fields, name) !== undefined);
  let [prompt, taught]: Message[][] = [[], []];
  if (listed !== undefined && listed !== null) {
    taught = messagesOf(typeof listed === "string" ? parseJson(listed, where) : listed, "user", "messages", where);
  } else if (replyField && fieldOf(fields, "prompt") !== undefined) {
    prompt = messagesOf(fieldOf(fields, "prompt"), "user", "prompt", where);
    taught = messagesOf(fieldOf(fields, replyField), "assistant", replyField, where);
  } else
    throw new InputError(
      `${where}: a conversation needs messages, or prompt and completion. This row has ${Object.keys(fields).join(", ") || "no fields"}.`,
    );
  const messages = [...prompt, ...taught];
  const replies = messages.flatMap(({ role }, at) =>
    role === "assistant" && at >= Math.max(1, prompt.length) ? [{ at, closed: true }] : [],
  );
  if (replies.length === 0) throw new InputError(`${where}: there is no reply from the assistant to learn.`);
  return { messages, replies };
}

export function demonstrationFiles(path: string): string[] {
  if (!existsSync(path) || !statSync(path).isDirectory()) return [path];
  readInfo(path);
  return episodeFiles(path);
}

/** Episodes of evaluation tasks are never taken: neither those marked so, nor those whose task is in `evalTasks`. */
export async function loadDemonstrations(
  path: string,
  minReward: number | null,
  evalTasks: ReadonlySet<string>,
): Promise<Demonstration[]> {
  const demonstrations: Demonstration[] = [];
  let withheld = 0;
  for (const file of demonstrationFiles(path)) {
    for (const row of await readRows(file)) {
      const { fields, where } = row;
      if (!("turns" in fields && "outcome" in fields)) {
        demonstrations.push({ conversations: [conversationOf(row)], where });
        continue;
      }
      const episode = parse(episodeSchema, fields, where);
      if (!isExemplary(episode, minReward)) continue;
      if (episode.split === "eval" || evalTasks.has(episode.task)) withheld++;
      else demonstrations.push({ conversations: conversationsOf(episode), where });
    }
  }
  if (demonstrations.length > 0) return demonstrations;
  if (withheld > 0) {
    throw new InputError(
      `The good episodes in ${path} are all of evaluation tasks, which must not be trained on. Gather others with eval --split train.`,
    );
  }
  throw new InputError(
    `${path} has no ${minReward === null ? "successful episode. If its gym has no notion of success, set sft.minReward" : "episode that reaches sft.minReward. Lower it"}.`,
  );
}
