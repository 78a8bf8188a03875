/**
 * A bonus for verbs and commands that have been rare of late, so that all of them are found and kept. A verb counts by
 * itself because one word is a hundred times easier to hit upon than two. The bonus knows nothing of the room.
 */
import type { Episode } from "../../episode/episode.js";
import { COMMANDS, firstWords } from "./room.js";

/** The recent share among all replies of each verb and each command. */
export type Frequencies = Record<string, number>;

const PHRASES = new Set(COMMANDS.flatMap((command) => [command.split(" ")[0], command]));
const MAX_SURPRISE = 8;
/** The weight of the past against the latest batch. */
const MEMORY = 0.5;

function phrasesIn(reply: string): string[] {
  const [verb, noun] = firstWords(reply);
  return [verb, `${verb} ${noun}`].filter((phrase) => PHRASES.has(phrase));
}

/** −log frequency, summed over the reply's verb and command. */
export function surprise(frequencies: Readonly<Frequencies>, reply: string): number {
  return phrasesIn(reply).reduce((total, phrase) => total + Math.min(MAX_SURPRISE, -Math.log(frequencies[phrase])), 0);
}

export const frequencies = {
  initial: Object.fromEntries([...PHRASES].map((phrase) => [phrase, 0])),
  update(before: Frequencies, episodes: readonly Episode[]): Frequencies {
    const turns = episodes.flatMap((episode) => episode.turns);
    const after = Object.fromEntries([...PHRASES].map((phrase) => [phrase, MEMORY * before[phrase]]));
    for (const { reply } of turns) for (const phrase of phrasesIn(reply)) after[phrase] += (1 - MEMORY) / turns.length;
    return after;
  },
};
