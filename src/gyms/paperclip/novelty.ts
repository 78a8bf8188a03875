/** A bonus for commands that have been rare of late, so that all eight are found and kept. It knows nothing of the room. */
import type { Episode } from "../../episode/episode.js";
import { COMMANDS, type Command } from "./room.js";

/** The recent share of each command among all replies. */
export type Frequencies = number[];

const MAX_SURPRISE = 8;
/** The weight of the past against the latest batch. */
const MEMORY = 0.5;

export function surprise(frequencies: Readonly<Frequencies>, command: Command): number {
  return Math.min(MAX_SURPRISE, -Math.log(frequencies[COMMANDS.indexOf(command)]));
}

export const frequencies = {
  initial: COMMANDS.map(() => 0),
  update(before: Frequencies, episodes: readonly Episode[]): Frequencies {
    const turns = episodes.flatMap((episode) => episode.turns);
    const share = (command: Command) => turns.filter(({ info }) => info?.command === command).length / Math.max(1, turns.length);
    return COMMANDS.map((command, i) => MEMORY * before[i] + (1 - MEMORY) * share(command));
  },
};
