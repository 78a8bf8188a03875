/** Where a stage's steps get their episodes and lessons. */
import { engineChat } from "../chat/engine-chat.js";
import { InputError } from "../common/errors.js";
import { deriveSeed } from "../common/random.js";
import type { Weights } from "../engine/contract.js";
import type { Episode } from "../episode/episode.js";
import { conversationsOf } from "./algorithms/sft.js";
import { isExemplary, loadDemonstrations } from "./demonstrations.js";
import type { AnyGym } from "./gym.js";
import { imitationLesson, type Lesson, policyLesson, rowsOfDemonstration } from "./lessons.js";
import type { Models } from "./models.js";
import { grouped, rollOut } from "./rollout.js";
import { groupSize, type StepSettings } from "./settings.js";
import type { Stage } from "./stages.js";
import { cycle, loadTasks } from "./tasks.js";

/** Steps count from 1 across the run. Both functions depend only on their arguments and the weights. */
export interface Source {
  /** Checks what it can before the run starts. */
  check?(models: Models): void;
  play(models: Models, step: number, settings: StepSettings, state: unknown, signal?: AbortSignal): Promise<Episode[]>;
  lesson(models: Models, step: number, settings: StepSettings, episodes: readonly Episode[]): Promise<Lesson>;
}

export async function openSource(gym: AnyGym, stage: Stage, evalTasks: ReadonlySet<string>): Promise<Source> {
  const { algo, sft, batch, seed } = stage.settings;
  const order = deriveSeed(seed, "order", stage.after);
  const position = (step: number) => (step - stage.after - 1) * batch.tasks;

  if (algo === "sft" && sft.data) {
    const all = await loadDemonstrations(sft.data, sft.minReward, evalTasks);
    const pick = cycle(all);
    return {
      check({ actor }) {
        for (const used of pick(order, 0, Math.min(all.length, stage.steps * batch.tasks))) {
          rowsOfDemonstration(used, actor, stage.settings);
        }
      },
      play: async () => [],
      lesson: async ({ actor }, step, settings) =>
        imitationLesson(pick(order, position(step), batch.tasks), actor, settings),
    };
  }

  const { train } = await loadTasks(gym, stage.settings);
  if (!train) {
    throw new InputError(
      `The gym ${gym.name} has no tasks for training.${gym.fromRow ? " Give a file of them with --data." : ""}`,
    );
  }
  // A gym that cannot make a task says so before the run starts.
  train(order, 0, 1);
  return {
    play({ actor, teachers, judge }, step, settings, state, signal) {
      const player = algo === "sft" ? (teachers.get(sft.teacher as string) as Weights) : actor;
      const plays = grouped(
        train(order, position(step), batch.tasks),
        groupSize(settings),
        deriveSeed(seed, "episodes", step),
      );
      return rollOut(plays, {
        gym,
        policy: engineChat(player, settings.sampling),
        judge,
        settings,
        state,
        split: "train",
        signal,
      });
    },
    async lesson(models, _step, settings, episodes) {
      if (algo !== "sft") return policyLesson(episodes, models, settings);
      const good = episodes.filter((episode) => isExemplary(episode, sft.minReward));
      return imitationLesson(
        good.map((episode) => ({ conversations: conversationsOf(episode), where: `Task ${episode.task}` })),
        models.actor,
        settings,
      );
    },
  };
}
