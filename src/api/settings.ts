/** Gathers the layers of settings for a job. */
import { InputError } from "../common/errors.js";
import { nearest } from "../common/schema.js";
import type { LoadedGym } from "../gyms/load.js";
import { wasTiny } from "../model/locate.js";
import type { Observer } from "../rl/events.js";
import type { Layer } from "../rl/layers.js";
import type { Recipe } from "../rl/settings.js";
import { TINY } from "../rl/stages.js";
import type { RunInfo } from "../run/info.js";

export interface JobOptions extends Recipe, Observer {
  /** One of the gym's presets, in place of its default recipe. */
  preset?: string;
  /** The run folder, which must be new or empty. */
  out?: string;
}

export function splitOptions({ preset, out, onEvent, signal, ...given }: JobOptions): {
  preset?: string;
  out?: string;
  observer: Observer;
  given: Layer;
} {
  return { preset, out, observer: { onEvent, signal }, given };
}

export function describeGym({ gym, source }: LoadedGym): RunInfo["gym"] {
  return { name: gym.name, source, score: gym.score };
}

/** The gym's recipe, or the preset that takes its place. */
export function recipeOf(
  { gym, preset: fromFile, settings }: LoadedGym,
  chosen: string | undefined,
  given: Layer,
): Layer {
  const [preset, model] = [chosen ?? fromFile, given.model ?? settings?.model];
  // What suits random weights would wreck pretrained ones.
  const forOthers =
    preset === undefined && typeof model === "string" && model !== TINY ? gym.presets?.pretrained : undefined;
  if (forOthers && !wasTiny(model as string)) return forOthers;
  if (preset === undefined || preset === "default") return gym.recipe ?? {};
  const names = Object.keys(gym.presets ?? {});
  if (names.includes(preset)) return gym.presets?.[preset] as Layer;
  throw new InputError(
    `The gym ${gym.name} has no preset ${preset}.${names.length > 0 ? ` Did you mean ${nearest(preset, names)}?` : ""}`,
  );
}
