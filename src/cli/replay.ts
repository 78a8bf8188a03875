/** Shows an episode: as the gym's own pictures if it has any, and otherwise as a transcript. */
import { setTimeout as sleep } from "node:timers/promises";
import type { Episode } from "../episode/episode.js";
import type { AnyGym } from "../rl/gym.js";
import type { Screen } from "./screen.js";

const FRAME_MS = 150;
const MAX_FILM_MS = 10_000;

function transcript({ turns }: Episode): string {
  return turns
    .flatMap(({ messages, reply }) => [
      ...messages.map(({ role, content }) => `${role}: ${content}`),
      `assistant: ${reply}`,
    ])
    .join("\n");
}

/** Runs of equal replies, counted. */
function inBrief({ turns }: Episode): string {
  const runs: [string, number][] = [];
  for (const { reply } of turns) {
    if (runs.at(-1)?.[0] === reply) runs[runs.length - 1][1]++;
    else runs.push([reply, 1]);
  }
  return runs.map(([reply, times]) => (times > 1 ? `${reply} ×${times}` : reply)).join(", ");
}

export async function replay(
  screen: Screen,
  gym: AnyGym,
  episode: Episode,
  options: unknown,
  signal?: AbortSignal,
): Promise<void> {
  const frames = gym.frames?.(episode, options);
  if (!frames) return screen.log(transcript(episode));
  screen.keep();
  for (const frame of screen.live ? frames : []) {
    if (signal?.aborted) break;
    screen.show(["", ...frame.split("\n")]);
    await sleep(Math.min(FRAME_MS, MAX_FILM_MS / frames.length));
  }
  screen.show([]);
  screen.log(`\n${frames.at(-1)}\nPlayed: ${inBrief(episode)}\n`);
}
