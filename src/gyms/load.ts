/** Finds a gym by its built-in name, in a user's module, or through a recipe file. */
import { existsSync } from "node:fs";
import { basename, dirname, extname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { InputError, messageOf } from "../common/errors.js";
import { readText } from "../common/files.js";
import { isRecord, nearest } from "../common/schema.js";
import type { AnyGym } from "../rl/gym.js";
import type { Layer } from "../rl/layers.js";
import { withAbsolutePaths } from "../rl/stages.js";
import { checkGym } from "./define.js";
import { paperclip } from "./paperclip/gym.js";
import { sft } from "./sft.js";

export interface LoadedGym {
  gym: AnyGym;
  /** What loads the gym again: a built-in name or a module's path. A gym that was passed as an object has none. */
  source?: string;
  /** For folders and reports. */
  label: string;
  /** From a recipe file. */
  preset?: string;
  settings?: Layer;
}

const BUILT_IN = new Map<string, AnyGym>([paperclip, sft].map((gym) => [gym.name, gym]));
const MODULE = /^\.[cm]?[jt]s$/;
const RECIPE = /^\.(ya?ml|json)$/;
const MAX_RECIPE_BYTES = 1e6;

async function loadModule(file: string): Promise<AnyGym> {
  const { createJiti } = await import("jiti");
  // A user's module gets this very copy of the library, installed beside it or not.
  const [library, engine] = await Promise.all(["../index.js", "../engine/index.js"].map((path) => import(path)));
  const virtualModules = { rollcraft: library, "rollcraft/engine": engine };
  const jiti = createJiti(import.meta.url, { virtualModules, sourceMaps: true, moduleCache: false, fsCache: false });
  process.setSourceMapsEnabled(true);
  let exported: unknown;
  try {
    exported = await jiti.import(file, { default: true });
  } catch (error) {
    const place = (error as Error).stack?.split("\n").find((line) => /^\s+at /.test(line) && line.includes(file));
    const line = /:(\d+):\d+\)?$/.exec(place ?? "")?.[1];
    throw new InputError(
      `${file}${line ? `, line ${line}` : ""} failed to load: ${messageOf(error)
        .split("\nRequire stack")[0]
        .replace(/\s*\n\s*/g, " ")}`,
    );
  }
  return checkGym(exported, `The default export of ${file}`);
}

async function loadRecipe(file: string): Promise<LoadedGym> {
  const { parse } = await import("yaml");
  const text = readText(file, MAX_RECIPE_BYTES);
  let recipe: unknown;
  try {
    // JSON is YAML too.
    recipe = parse(text.replace(/\r\n?/g, "\n"), { logLevel: "error" });
  } catch (error) {
    throw new InputError(`${file}: ${messageOf(error).split("\n")[0].replace(/:$/, "")}.`);
  }
  const { gym: given, preset, ...settings } = isRecord(recipe) ? recipe : ({} as Layer);
  const { name, ...options } = isRecord(given) ? given : { name: given };
  if (typeof name !== "string" || RECIPE.test(extname(name).toLowerCase())) {
    throw new InputError(
      `${file} must name its gym, as in "gym: paperclip", or "gym: {name: ./my-gym.ts}" with its options beside the name.`,
    );
  }
  const loaded = await loadGym(BUILT_IN.has(name) || !extname(name) ? name : resolve(dirname(file), name));
  const layer = withAbsolutePaths({ ...settings, gym: options }, dirname(file));
  return {
    ...loaded,
    label: basename(file, extname(file)),
    preset: preset === undefined ? undefined : String(preset),
    settings: layer,
  };
}

export async function loadGym(given: string | AnyGym): Promise<LoadedGym> {
  if (typeof given !== "string") {
    const gym = checkGym(given, "The first argument");
    return { gym, source: BUILT_IN.get(gym.name) === gym ? gym.name : undefined, label: gym.name };
  }
  const builtIn = BUILT_IN.get(given.toLowerCase());
  if (builtIn) return loadGym(builtIn);
  const file = resolve(given.startsWith("file:") ? fileURLToPath(given) : given);
  const ending = extname(file).toLowerCase();
  if (!MODULE.test(ending) && !RECIPE.test(ending)) {
    throw new InputError(
      `There is no gym named ${given}. Did you mean ${nearest(given, [...BUILT_IN.keys()])}? A recipe (.yaml, .json) or a module (.ts, .js) will do too.`,
    );
  }
  if (!existsSync(file)) throw new InputError(`Cannot read ${given}: there is no such file.`);
  return RECIPE.test(ending)
    ? loadRecipe(file)
    : { gym: await loadModule(file), source: file, label: basename(file, extname(file)) };
}
