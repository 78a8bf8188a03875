/** A game in which the caller, not a model, gives the replies. */
import type { Chat } from "../chat/chat.js";
import { InputError } from "../common/errors.js";
import type { Turn } from "../episode/episode.js";
import { summarise } from "../episode/summary.js";
import type { LoadedGym } from "../gyms/load.js";
import { type Evaluation, playEvaluation } from "../rl/evaluation.js";
import { Resignation } from "../rl/recorder.js";
import type { Settings } from "../rl/settings.js";
import type { Message } from "../text/tokenizer.js";
import { playsOf } from "./evaluate.js";

/** Plays the first evaluation task. `reply` returns undefined to stop. */
export async function playByHand(
  { gym }: LoadedGym,
  settings: Settings,
  reply: (messages: readonly Message[], turns: readonly Turn[]) => Promise<string | undefined>,
): Promise<Evaluation> {
  const policy: Chat = {
    async reply([{ messages, turns = [] }]) {
      const text = await reply(messages, turns);
      return [text === undefined ? new Resignation() : { text, stop: "end" }];
    },
  };
  const judge: Chat = {
    reply: async (requests) =>
      requests.map(() => new InputError("This gym needs a judge, which a game played by hand does not have.")),
  };
  const episodes = await playEvaluation(gym, { policy, judge }, (await playsOf(gym, settings)).slice(0, 1), settings);
  return { metrics: summarise(episodes), episodes };
}
