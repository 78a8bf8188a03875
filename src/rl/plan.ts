/** Everything about a run that can be loaded and checked before a model is opened or a folder made. */
import { demonstrationFiles } from "./demonstrations.js";
import { evaluationPlays, forEvaluation } from "./evaluation.js";
import type { AnyGym } from "./gym.js";
import type { Play } from "./rollout.js";
import type { Settings } from "./settings.js";
import { openSource, type Source } from "./sources.js";
import { planStages, resolveSettings, type Stage } from "./stages.js";
import { loadTasks } from "./tasks.js";

export interface Plan {
  gym: AnyGym;
  settings: Settings;
  stages: (Stage & { source: Source })[];
  evaluation: { settings: Settings; plays: Play[] };
  dataFiles: string[];
}

export async function planRun(gym: AnyGym, settings: Settings): Promise<Plan> {
  const evalSettings = resolveSettings(gym, [forEvaluation(gym, settings)]);
  const tasks = await loadTasks(gym, evalSettings);
  const evalTasks = new Set(tasks.eval.map(({ id }) => id));
  const stages: Plan["stages"] = [];
  for (const stage of planStages(gym, settings)) {
    stages.push({ ...stage, source: await openSource(gym, stage, evalTasks) });
  }
  const taught = stages.flatMap(({ settings: { algo, sft } }) =>
    algo === "sft" && sft.data ? demonstrationFiles(sft.data) : [],
  );
  return {
    gym,
    settings,
    stages,
    evaluation: { settings: evalSettings, plays: evaluationPlays(tasks, evalSettings) },
    dataFiles: [settings.data ?? [], settings.evalData ?? [], taught].flat(),
  };
}
