/** A device runs graphs, one at a time, within a memory limit. */
import { availableParallelism, totalmem } from "node:os";
import { promisify } from "node:util";
import { InputError, MemoryError, RollcraftError } from "../common/errors.js";
import { formatBytes } from "../common/numbers.js";
import { createQueue } from "../common/queue.js";
import { type KernelBuild, loadKernels } from "./compile.js";
import { loadGgml, type Pointer, RUNS_OFF_THREAD } from "./ggml.js";
import { type Graph, lower } from "./graph.js";
import { createStore, type Store, type StoreHost, type StoreOptions } from "./store.js";
import { type Shape, ShapeError, type Target, type Tensor } from "./tensor.js";
import { createThreadChooser } from "./threads.js";

export interface DeviceOptions {
  threads?: number;
  /** `auto` falls back to ggml's stock ops when the tuned kernels cannot be built. */
  kernels?: "auto" | "tuned" | "stock";
  /** Bytes for stores and graphs together. */
  memoryLimit?: number;
}

export interface Device extends Target {
  readonly description: string;
  readonly threads: number;
  readonly memoryLimit: number;
  /** Why the stock ops run, if they do. */
  readonly kernelProblem: string | undefined;
  /** Bytes left under the limit beside the stores. */
  memoryLeft(): number;
  store(shapes: ReadonlyMap<string, Shape>, options: StoreOptions): Store;
  /** Computes and returns `outputs`. `effects` are writes to stores. A MemoryError means that nothing ran. */
  run(outputs: readonly Tensor[], effects?: readonly Tensor[]): Promise<Float32Array[]>;
  dispose(): Promise<void>;
}

export const MAX_THREADS = 256;
/** Less work than this takes a few tens of milliseconds at most, and runs on the JavaScript thread. */
const BLOCKING_WORK = 1.5e9;
/** How long idle threads spin before they sleep, in units of a few milliseconds. */
const POLL = 1;

function defaultMemoryLimit(): number {
  return 0.85 * Math.min(totalmem(), process.constrainedMemory() || Number.POSITIVE_INFINITY);
}

async function chooseKernels(choice: DeviceOptions["kernels"]): Promise<KernelBuild> {
  if (choice === "stock") return { problem: "they are switched off" };
  const build = await loadKernels();
  if (!build.kernels && choice === "tuned") throw new RollcraftError(`There are no tuned kernels: ${build.problem}.`);
  return build;
}

export async function openDevice(options: DeviceOptions = {}): Promise<Device> {
  const { threads = Math.min(availableParallelism(), 8), memoryLimit = defaultMemoryLimit() } = options;
  if (!Number.isInteger(threads) || threads < 1 || threads > MAX_THREADS) {
    throw new InputError(`threads must be a whole number from 1 to ${MAX_THREADS}, not ${threads}.`);
  }
  const [ggml, build] = await Promise.all([loadGgml(), chooseKernels(options.kernels)]);
  const backend: Pointer | null = ggml.backend_dev_init(ggml.cpu, null);
  // Threads that outnumber the cores would spin at every barrier while the one they wait for cannot run.
  const workers = Math.min(threads, availableParallelism());
  const pool = backend && ggml.threadpool_new(workers, POLL);
  if (!backend || !pool) throw new RollcraftError("ggml could not start its CPU back end.");
  ggml.set_threadpool(backend, pool);
  const newAllocator = (): Pointer => ggml.gallocr_new(ggml.backend_get_default_buffer_type(backend));
  const computeOffThread = promisify<Pointer | null, Pointer, number>(ggml.backend_graph_compute.async);
  const queue = createQueue();
  const chooser = createThreadChooser(workers);
  let allocator = newAllocator();
  let storedBytes = 0;
  let computing = false;
  let disposed = false;

  function checkFits(bytes: number, purpose: string): void {
    if (bytes <= device.memoryLeft()) return;
    throw new MemoryError(
      `Not enough memory for ${purpose}: it needs ${formatBytes(bytes)}, and ` +
        `${formatBytes(device.memoryLeft())} of the ${formatBytes(memoryLimit)} limit is left.`,
    );
  }

  function dropWorkspace(): void {
    ggml.gallocr_free(allocator);
    allocator = newAllocator();
  }

  function allocate(graph: Graph): void {
    if (graph.bytesAtMost > device.memoryLeft()) {
      const [planner, size] = [newAllocator(), new BigUint64Array(1)];
      ggml.gallocr_reserve_n_size(planner, graph.pointer, null, null, size);
      ggml.gallocr_free(planner);
      checkFits(Number(size[0]), "one pass through the model");
    }
    // Without a fresh reservation the allocator reuses the plan of any earlier graph with as many nodes.
    if (ggml.gallocr_reserve(allocator, graph.pointer) && ggml.gallocr_alloc_graph(allocator, graph.pointer)) return;
    dropWorkspace();
    throw new MemoryError("The system would not give the memory for one pass through the model.");
  }

  async function compute(outputs: readonly Tensor[], effects: readonly Tensor[]): Promise<Float32Array[]> {
    if (disposed) throw new Error("the device was disposed");
    if (outputs.some((output) => output.type !== "f32")) throw new ShapeError("only float32 tensors can be read");
    if (outputs.length + effects.length === 0) return [];
    const graph = lower(ggml, device, outputs, effects);
    try {
      allocate(graph);
      graph.upload();
      const used = chooser.choose(graph.work);
      ggml.set_n_threads(backend as Pointer, used);
      const [began, cpuBefore] = [performance.now(), process.cpuUsage()];
      computing = true;
      const status =
        graph.work < BLOCKING_WORK || !RUNS_OFF_THREAD
          ? ggml.backend_graph_compute(backend, graph.pointer)
          : await computeOffThread(backend, graph.pointer);
      const { user, system } = process.cpuUsage(cpuBefore);
      chooser.report(used, (performance.now() - began) / 1000, (user + system) / 1e6);
      if (status !== 0) throw new RollcraftError(`ggml failed to compute a graph (status ${status}).`);
      return outputs.map(graph.read);
    } finally {
      computing = false;
      graph.free();
    }
  }

  const device: Device = {
    kernels: build.kernels,
    kernelProblem: build.kernels ? undefined : build.problem,
    description: ggml.backend_dev_description(ggml.cpu).trim(),
    threads: workers,
    memoryLimit,
    memoryLeft: () => memoryLimit - storedBytes,
    store: (shapes, storeOptions) => createStore(host, shapes, storeOptions),
    run: (outputs, effects = []) => queue(() => compute(outputs, effects)),
    dispose: () =>
      queue(() => {
        if (disposed) return;
        disposed = true;
        ggml.gallocr_free(allocator);
        ggml.backend_free(backend);
        ggml.threadpool_free(pool);
      }),
  };
  const host: StoreHost = {
    ggml,
    backend,
    target: device,
    claim(bytes, purpose) {
      if (disposed) throw new Error("the device was disposed");
      checkFits(bytes, purpose);
      storedBytes += bytes;
      if (!computing && Number(ggml.gallocr_get_buffer_size(allocator, 0)) > device.memoryLeft()) dropWorkspace();
    },
    release(bytes, free) {
      storedBytes -= bytes;
      if (computing) void queue(free);
      else free();
    },
  };
  return device;
}
