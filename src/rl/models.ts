/** Opens the engine and the models that a run needs. */
import type { Chat } from "../chat/chat.js";
import { engineChat } from "../chat/engine-chat.js";
import { InputError } from "../common/errors.js";
import type { Engine, OpenOptions, RandomModel, Weights } from "../engine/contract.js";
import type { Observer } from "./events.js";
import type { AnyGym } from "./gym.js";
import type { Players } from "./rollout.js";
import { finalSettings, type Settings } from "./settings.js";
import { type Stage, TINY } from "./stages.js";

export interface Models {
  actor: Weights;
  /** The actor itself when they share a trunk. */
  critic?: Weights;
  /** The actor as it was at the start. */
  reference?: Weights;
  judge: Chat;
  teachers: Map<string, Weights>;
  /** Exactly what each name meant, for a later resume. */
  sources: Record<string, string>;
}

export type EngineSettings = Pick<Settings, "threads" | "kernels" | "memory" | "microBatch">;

export async function openEngine(
  { threads, kernels, memory, microBatch }: Partial<EngineSettings>,
  onEvent: Observer["onEvent"],
): Promise<Engine> {
  const { createLocalEngine } = await import("../engine/local/engine.js");
  return createLocalEngine({
    threads: threads ?? undefined,
    kernels,
    memoryLimit: memory ? memory * 1e9 : undefined,
    microBatchTokens: microBatch ?? undefined,
    onDownload: (progress) => onEvent?.({ type: "download", ...progress }),
  });
}

/** `variants` are the settings whose words the tiny model must know. */
function modelOf(gym: AnyGym, { model, tiny }: Settings, variants: readonly Settings[]): string | RandomModel {
  if (model === null) {
    throw new InputError("No model is named. Give one with --model, such as HuggingFaceTB/SmolLM2-135M-Instruct.");
  }
  if (model !== TINY) return model;
  const { vocabulary } = gym;
  if (!vocabulary) {
    throw new InputError(
      `The tiny model needs a vocabulary, and the gym ${gym.name} has none. Add one, or give another --model.`,
    );
  }
  if (tiny.width % (2 * tiny.heads) !== 0) {
    throw new InputError(
      `Settings: tiny.width (${tiny.width}) must be a multiple of twice tiny.heads (${tiny.heads}).`,
    );
  }
  return { ...tiny, vocabulary: variants.flatMap((settings) => vocabulary(settings.gym)) };
}

function checkCapabilities({ capabilities }: Engine, stages: readonly Stage[]): void {
  for (const { algo, sampling } of stages.map(({ settings }) => settings)) {
    if (algo === "ppo" && !capabilities.valueHead) {
      throw new InputError("This engine has no value head, which PPO needs. Choose another --algo.");
    }
    if (algo !== "sft" && !capabilities.allowedTokens && (sampling.topK > 0 || sampling.topP < 1)) {
      throw new InputError(
        "This engine cannot train on truncated sampling. Set sampling.topK to 0 and sampling.topP to 1.",
      );
    }
  }
}

export interface Opening {
  /** The sources of an earlier start, if there was one. */
  pinned?: Record<string, string>;
  signal?: AbortSignal;
}

const JUDGE_TOKENS = 256;

interface Opener {
  open(model: string | RandomModel, options?: OpenOptions): Promise<Weights>;
  sources: Map<string, string>;
}

function createOpener(engine: Engine, { seed }: Settings, { pinned = {}, signal }: Opening): Opener {
  const sources = new Map(Object.entries(pinned));
  async function open(model: string | RandomModel, options: OpenOptions = {}): Promise<Weights> {
    const source = typeof model === "string" ? (sources.get(model) ?? model) : model;
    const weights = await engine.open(source, { seed, signal, ...options });
    if (typeof model === "string" && weights.source) sources.set(model, weights.source);
    return weights;
  }
  return { open, sources };
}

/** Opened on first use, since most gyms have no questions. Beside a LoRA actor it takes no further memory. */
function lazyJudge(open: () => Promise<Weights>, settings: Settings): Chat {
  const sampling = { temperature: 0, maxTokens: JUDGE_TOKENS, template: settings.sampling.template };
  let chat: Promise<Chat> | undefined;
  return {
    async reply(requests, options) {
      chat ??= open().then((weights) => engineChat(weights, sampling));
      return (await chat).reply(requests, options);
    },
  };
}

export function evaluationChat(weights: Weights, settings: Settings): Chat {
  const { sampling } = finalSettings(settings);
  return engineChat(weights, { ...sampling, temperature: settings.eval.greedy ? 0 : sampling.temperature });
}

/** The models of an evaluation by itself. */
export async function openPlayers(
  engine: Engine,
  gym: AnyGym,
  settings: Settings,
  opening: Opening,
): Promise<Players & Pick<Models, "sources">> {
  const { open, sources } = createOpener(engine, settings, opening);
  const model = modelOf(gym, settings, [settings]);
  const policy = evaluationChat(await open(model), settings);
  return {
    policy,
    judge: lazyJudge(() => open(settings.judge ?? model), settings),
    sources: Object.fromEntries(sources),
  };
}

export async function openModels(
  engine: Engine,
  gym: AnyGym,
  settings: Settings,
  stages: readonly Stage[],
  opening: Opening,
): Promise<Models> {
  checkCapabilities(engine, stages);
  const all = stages.map((stage) => stage.settings);
  const { open, sources } = createOpener(engine, settings, opening);
  const model = modelOf(gym, settings, [settings, ...all]);
  const { rank, alpha, targets } = settings.lora;
  const trained = {
    trainable: true,
    lora: rank > 0 ? { rank, alpha: alpha ?? undefined, targets: targets ?? undefined } : undefined,
  };
  const needsCritic = all.some(({ algo }) => algo === "ppo");
  const shared = needsCritic && settings.critic === "shared";
  const actor = await open(model, { ...trained, valueHead: shared });
  const critic = shared ? actor : needsCritic ? await open(model, { ...trained, valueHead: true }) : undefined;
  const reference = all.some(({ algo, loss }) => algo !== "sft" && loss.kl !== 0) ? await open(model) : undefined;
  const teachers = new Map([["self", actor]]);
  for (const { algo, sft } of all) {
    if (algo === "sft" && sft.teacher && !teachers.has(sft.teacher)) teachers.set(sft.teacher, await open(sft.teacher));
  }
  // A judge that was named is opened at once, so that a wrong name stops the run before it starts.
  const named = settings.judge === null ? undefined : await open(settings.judge);
  const judge = lazyJudge(async () => named ?? reference ?? open(model), settings);
  return { actor, critic, reference, judge, teachers, sources: Object.fromEntries(sources) };
}
