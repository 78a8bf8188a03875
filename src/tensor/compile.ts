/** Builds the tuned kernels with the system's C compiler on first use, and caches them by source and processor. */
import { execFile } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { cpus } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import koffi from "koffi";
import { cacheFolder } from "../common/cache.js";
import { codeOf, messageOf } from "../common/errors.js";
import type { Pointer } from "./ggml.js";

const NAMES = [
  "matmul",
  "rms_norm",
  "rms_norm_back",
  "rms_norm_weight_back",
  "swiglu",
  "swiglu_back",
  "rope",
  "softmax_stats",
  "softmax_stats_back",
  "attention",
  "attention_back",
] as const;
export type KernelName = (typeof NAMES)[number];
export type Kernels = Record<KernelName, Pointer>;
export type KernelBuild = { kernels: Kernels; file: string } | { kernels?: undefined; problem: string };

// The same folder whether this file runs from src/ or from dist/.
const SOURCES = fileURLToPath(new URL("../../src/tensor/kernels/", import.meta.url));
/** koffi unloads a library that nothing refers to, and addresses of symbols do not count. */
const keptLoaded: unknown[] = [];

function compilerFlags(): string[] {
  const native = process.arch === "arm64" ? "-mcpu=native" : "-march=native";
  const portable = ["-O3", "-ffp-contract=fast", "-fno-math-errno", "-fvisibility=hidden", "-shared"];
  const extra = process.env.ROLLCRAFT_CFLAGS?.split(" ").filter(Boolean) ?? [];
  return [native, ...portable, ...(process.platform === "win32" ? [] : ["-fPIC"]), ...extra];
}

/** Virtual machines share model names across generations, so the feature list counts too. */
function processorIdentity(): string {
  const info = existsSync("/proc/cpuinfo") ? readFileSync("/proc/cpuinfo", "utf8") : "";
  return [process.platform, process.arch, cpus()[0]?.model, /^(flags|Features).*$/m.exec(info)?.[0]].join();
}

function open(file: string): KernelBuild {
  const library = koffi.load(file);
  keptLoaded.push(library);
  return { file, kernels: Object.fromEntries(NAMES.map((name) => [name, library.symbol(`rc_${name}`)])) as Kernels };
}

async function build(flags: string[]): Promise<KernelBuild> {
  const files = readdirSync(SOURCES)
    .sort()
    .map((name) => join(SOURCES, name));
  const hash = createHash("sha256")
    .update(processorIdentity())
    .update(flags.join())
    .update(process.env.CC ?? "");
  for (const file of files) hash.update(readFileSync(file));
  const ending = process.platform === "win32" ? "dll" : "so";
  const target = join(cacheFolder(), `kernels-${hash.digest("hex").slice(0, 16)}.${ending}`);
  try {
    return open(target);
  } catch {
    // Not built yet, or damaged: build it.
  }
  const compilers = process.env.CC ? [process.env.CC] : ["cc", "gcc", "clang"];
  let problem = `no C compiler was found (tried ${compilers.join(", ")})`;
  for (const compiler of compilers) {
    const partial = `${target}.${randomUUID()}.${ending}`;
    try {
      const [command, ...leading] = existsSync(compiler) ? [compiler] : compiler.split(" ");
      const sources = files.filter((file) => file.endsWith(".c"));
      await promisify(execFile)(command, [...leading, ...flags, ...sources, "-o", partial, "-lm"], {
        timeout: 120_000,
      });
      renameSync(partial, target);
      return open(target);
    } catch (error) {
      rmSync(partial, { force: true });
      const detail = (error as { stderr?: string }).stderr?.trim() || messageOf(error);
      if (codeOf(error) !== "ENOENT") {
        problem = `${compiler} could not build them (${detail.split("\n")[0].slice(0, 200)})`;
      }
    }
  }
  return { problem };
}

const builds = new Map<string, Promise<KernelBuild>>();

/** The kernels, or why there are none. */
export function loadKernels(): Promise<KernelBuild> {
  const flags = compilerFlags();
  const key = [process.env.CC, ...flags].join();
  const result = builds.get(key) ?? build(flags).catch((error) => ({ problem: messageOf(error) }));
  builds.set(key, result);
  return result;
}
