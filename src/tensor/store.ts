/** Tensors that outlive a graph: weights, gradients, optimiser moments and the KV cache. */
import { MemoryError } from "../common/errors.js";
import { formatBytes, sum } from "../common/numbers.js";
import { GGML_TYPE, type Ggml, type Pointer } from "./ggml.js";
import { createContext } from "./graph.js";
import {
  check,
  checkShape,
  extents,
  leaf,
  type Shape,
  ShapeError,
  sizeOf,
  type Target,
  type Tensor,
} from "./tensor.js";

export interface Store {
  readonly tensors: ReadonlyMap<string, Tensor>;
  get(name: string): Tensor;
  read(name: string): Float32Array;
  /** Writes `values` from element `offset` on. */
  write(name: string, values: Float32Array, offset?: number): void;
  /** Sets every value to zero. A new store holds arbitrary values. */
  clear(): void;
  dispose(): void;
}

export interface StoreOptions {
  /** Names the store when memory runs out. */
  purpose: string;
  trainable?: boolean;
}

/** What a store needs from its device. */
export interface StoreHost {
  ggml: Ggml;
  backend: Pointer;
  target: Target;
  /** Books bytes against the limit, or throws. */
  claim(bytes: number, purpose: string): void;
  /** Returns the bytes, and calls `free` once no graph is running. */
  release(bytes: number, free: () => void): void;
}

export function createStore(host: StoreHost, shapes: ReadonlyMap<string, Shape>, options: StoreOptions): Store {
  const { ggml } = host;
  const bytes = 4 * sum([...shapes.values()].map(sizeOf));
  host.claim(bytes, options.purpose);
  try {
    if (shapes.size === 0) throw new ShapeError("a store needs at least one tensor");
    for (const shape of shapes.values()) checkShape(shape);
  } catch (error) {
    host.release(bytes, () => undefined);
    throw error;
  }
  const context = createContext(ggml, shapes.size);
  const pointers = new Map<string, Pointer>();
  const tensors = new Map<string, Tensor>();
  let disposed = false;
  const pointerOf = (name: string): Pointer => {
    const pointer = pointers.get(name);
    if (disposed || !pointer) {
      throw new Error(`${name} of ${options.purpose} ${disposed ? "was disposed" : "does not exist"}`);
    }
    return pointer;
  };
  for (const [name, shape] of shapes) {
    const pointer = ggml.new_tensor_4d(context, GGML_TYPE.f32, ...extents(shape));
    if (options.trainable) ggml.set_param(pointer);
    pointers.set(name, pointer);
    tensors.set(
      name,
      leaf(host.target, shape, () => pointerOf(name), { memory: "stored", tracked: options.trainable }),
    );
  }
  const buffer: Pointer | null = ggml.backend_alloc_ctx_tensors(context, host.backend);
  if (!buffer) {
    host.release(bytes, () => ggml.free(context));
    throw new MemoryError(`The system would not give ${formatBytes(bytes)} for ${options.purpose}.`);
  }
  const get = (name: string): Tensor => {
    pointerOf(name);
    return tensors.get(name) as Tensor;
  };
  return {
    tensors,
    get,
    read(name) {
      const values = new Float32Array(sizeOf(get(name).shape));
      ggml.backend_tensor_get(pointerOf(name), values, 0, values.byteLength);
      return values;
    },
    write(name, values, offset = 0) {
      const fits = Number.isInteger(offset) && offset >= 0 && offset + values.length <= sizeOf(get(name).shape);
      check(fits && values instanceof Float32Array, `writing ${values.length} values at ${offset}`, get(name));
      if (values.length > 0) ggml.backend_tensor_set(pointerOf(name), values, 4 * offset, values.byteLength);
    },
    clear() {
      if (disposed) throw new Error(`${options.purpose} was disposed`);
      ggml.backend_buffer_clear(buffer, 0);
    },
    dispose() {
      if (disposed) return;
      disposed = true;
      host.release(bytes, () => {
        ggml.backend_buffer_free(buffer);
        ggml.free(context);
      });
    },
  };
}
