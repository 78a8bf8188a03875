import { InputError } from "../common/errors.js";
import { loadGym } from "../gyms/load.js";
import type { Observer } from "../rl/events.js";
import type { AnyGym } from "../rl/gym.js";
import { checkInputs, reopenRun } from "../run/writer.js";
import { resumeEvaluation } from "./evaluate.js";
import { type RunResult, resultOf, resumeTraining } from "./train.js";

export interface ResumeOptions extends Observer {
  /** Needed if the run was started with a gym object, or its module has moved. */
  gym?: string | AnyGym;
}

/** Goes on from the last whole checkpoint. A finished run is left as it is. */
export async function resume(folder: string, { gym: given, ...observer }: ResumeOptions = {}): Promise<RunResult> {
  const run = reopenRun(folder);
  return run.within(async () => {
    const { info } = run;
    const source = given ?? info.gym.source;
    if (!source) {
      throw new InputError(
        `A program passed this run its gym. Call resume(run, { gym }) there, or name the gym's module with --gym.`,
      );
    }
    const { gym } = await loadGym(source);
    if (gym.name !== info.gym.name) {
      throw new InputError(`${folder} is a run of the gym ${info.gym.name}, not of ${gym.name}.`);
    }
    checkInputs(info);
    if (info.kind === "train") return resumeTraining(gym, run, observer);
    await resumeEvaluation(gym, run, observer);
    return resultOf(folder, info);
  });
}
