/** Loads ggml from the platform's npm package and declares the functions that we call. */
import { readdirSync } from "node:fs";
import { join } from "node:path";
import koffi from "koffi";
import { messageOf, RollcraftError } from "../common/errors.js";

export type Pointer = bigint;
// biome-ignore lint/suspicious/noExplicitAny: foreign functions are typed by the C signatures below
type Foreign = ((...args: any[]) => any) & { async: (...args: any[]) => void };

/** The kernels mirror this version's tensor layout, so no other is accepted. */
export const GGML_VERSION = "0.23.0";
export const GGML_TYPE = { f32: 0, i32: 26 } as const;

/** koffi's asynchronous stacks of 128 KB are too small for ggml, and can only grow before any library is loaded. */
function growAsyncStacks(): boolean {
  try {
    if (Number(koffi.config().async_stack_size) < 2 ** 21) koffi.config({ async_stack_size: 2 ** 21 });
    return true;
  } catch {
    return false;
  }
}
export const RUNS_OFF_THREAD = growAsyncStacks();

const PACKAGES: Record<string, string> = {
  "linux-x64": "linux-x64",
  "linux-arm64": "linux-arm64",
  "darwin-arm64": "mac-arm64-metal",
  "darwin-x64": "mac-x64",
  "win32-x64": "win-x64",
  "win32-arm64": "win-arm64",
};

const initParams = koffi.struct({ mem_size: "size_t", mem_buffer: "void *", no_alloc: "bool" });
const poolParams = koffi.struct({
  cpumask: koffi.array("uint8_t", 512),
  n_threads: "int",
  prio: "int",
  poll: "uint32_t",
  strict_cpu: "bool",
  paused: "bool",
});
const C_TYPES = {
  v: "void",
  p: "void *",
  i: "int",
  l: "int64_t",
  z: "size_t",
  f: "float",
  b: "bool",
  s: "str",
  I: initParams,
};

/** Each is "result:arguments" in the letters of C_TYPES, and is named without its `ggml_` prefix. */
const BASE = {
  version: "s:",
  log_set: "v:pp",
  init: "p:I",
  free: "v:p",
  tensor_overhead: "z:",
  graph_overhead_custom: "z:zb",
  new_graph_custom: "p:pzb",
  build_forward_expand: "v:pp",
  new_tensor_4d: "p:pillll",
  set_input: "v:p",
  set_output: "v:p",
  set_param: "v:p",
  add: "p:ppp",
  add_inplace: "p:ppp",
  sub: "p:ppp",
  mul: "p:ppp",
  scale_bias: "p:ppff",
  exp: "p:pp",
  log: "p:pp",
  step: "p:pp",
  clamp: "p:ppff",
  silu: "p:pp",
  silu_back: "p:ppp",
  sum: "p:pp",
  sum_rows: "p:pp",
  repeat_4d: "p:ppllll",
  repeat_back: "p:ppp",
  concat: "p:pppi",
  rms_norm: "p:ppf",
  rms_norm_back: "p:pppf",
  mul_mat: "p:ppp",
  cont: "p:pp",
  reshape_4d: "p:ppllll",
  view_4d: "p:ppllllzzzz",
  permute: "p:ppiiii",
  get_rows: "p:ppp",
  get_rows_back: "p:pppp",
  set_rows: "p:pppp",
  soft_max_ext: "p:pppff",
  soft_max_ext_back: "p:pppff",
  rope_ext: "p:ppppiiiffffff",
  rope_ext_back: "p:ppppiiiffffff",
  custom_4d: "p:pillllpipip",
  opt_step_adamw: "p:pppppp",
  gallocr_new: "p:p",
  gallocr_free: "v:p",
  gallocr_reserve: "b:pp",
  gallocr_reserve_n_size: "v:ppppp",
  gallocr_alloc_graph: "b:pp",
  gallocr_get_buffer_size: "z:pi",
  backend_alloc_ctx_tensors: "p:pp",
  backend_buffer_clear: "v:pi",
  backend_buffer_free: "v:p",
  backend_tensor_set: "v:ppzz",
  backend_tensor_get: "v:ppzz",
  backend_graph_compute: "i:pp",
  backend_get_default_buffer_type: "p:p",
  backend_free: "v:p",
  backend_dev_init: "p:pp",
  backend_dev_description: "s:p",
  backend_dev_backend_reg: "p:p",
  backend_reg_get_proc_address: "p:ps",
};
const REGISTRY = { backend_load_all_from_path: "v:s", backend_dev_by_type: "p:i" };

export type Ggml = Record<keyof typeof BASE | keyof typeof REGISTRY, Foreign> & {
  cpu: Pointer;
  threadpool_new(threads: number, poll: number): Pointer | null;
  threadpool_free(pool: Pointer): void;
  set_threadpool(backend: Pointer, pool: Pointer): void;
  set_n_threads(backend: Pointer, threads: number): void;
};

function declare<Name extends string>(
  library: ReturnType<typeof koffi.load>,
  signatures: Record<Name, string>,
): Record<Name, Foreign> {
  const entries = Object.entries<string>(signatures).map(([name, signature]) => {
    const [result, ...parameters] = [...signature.replace(":", "")].map((c) => C_TYPES[c as keyof typeof C_TYPES]);
    return [name, library.func(`ggml_${name}`, result, parameters)];
  });
  return Object.fromEntries(entries);
}

async function findLibraries(): Promise<string> {
  const platform = `${process.platform}-${process.arch}`;
  const name = PACKAGES[platform];
  if (!name) throw new RollcraftError(`The engine runs on ${Object.keys(PACKAGES).join(", ")}, not on ${platform}.`);
  try {
    const { getBinsDir } = await import(`@node-llama-cpp/${name}`);
    return join(getBinsDir().binsDir, name);
  } catch {
    throw new RollcraftError(
      `The package @node-llama-cpp/${name}, which holds ggml, is missing. Install again with optional dependencies ` +
        "(npm install --include=optional). On Linux it needs glibc, so Alpine will not do.",
    );
  }
}

function load(folder: string): Ggml {
  const open = (pattern: RegExp) => {
    const file = readdirSync(folder).find((name) => pattern.test(name));
    if (!file) throw new Error(`no file matches ${pattern}`);
    return koffi.load(join(folder, file), { global: true });
  };
  const baseLibrary = open(/^(lib)?ggml-base\./);
  const base = declare(baseLibrary, BASE);
  if (base.version() !== GGML_VERSION) throw new Error(`it is version ${base.version()}, not ${GGML_VERSION}`);
  // A JavaScript callback would block ggml's threads on the event loop, so its log goes to a native function that
  // ignores its arguments.
  if (!process.env.ROLLCRAFT_DEBUG) base.log_set(baseLibrary.symbol("ggml_tensor_overhead"), null);
  const registry = declare(open(/^(lib)?ggml\./), REGISTRY);
  registry.backend_load_all_from_path(folder);
  const cpu: Pointer | null = registry.backend_dev_by_type(0);
  if (!cpu) throw new Error("none of its CPU back ends suits this processor");

  const extension = (name: string, result: string, parameters: (string | ReturnType<typeof koffi.pointer>)[]) => {
    const address = base.backend_reg_get_proc_address(base.backend_dev_backend_reg(cpu), name);
    if (!address) throw new Error(`its CPU back end lacks ${name}`);
    return koffi.decode(address, koffi.proto(result, parameters));
  };
  const newPool = extension("ggml_threadpool_new", "void *", [koffi.pointer(poolParams)]);
  return {
    ...base,
    ...registry,
    cpu,
    threadpool_new: (n_threads, poll) =>
      newPool({ cpumask: new Uint8Array(512), n_threads, prio: 0, poll, strict_cpu: false, paused: false }),
    threadpool_free: extension("ggml_threadpool_free", "void", ["void *"]),
    set_threadpool: extension("ggml_backend_cpu_set_threadpool", "void", ["void *", "void *"]),
    set_n_threads: extension("ggml_backend_set_n_threads", "void", ["void *", "int"]),
  };
}

let loaded: Promise<Ggml> | undefined;

export function loadGgml(): Promise<Ggml> {
  loaded ??= findLibraries().then((folder) => {
    try {
      return load(folder);
    } catch (error) {
      throw new RollcraftError(`Could not load ggml from ${folder}: ${messageOf(error)}. Try installing again.`);
    }
  });
  return loaded;
}
