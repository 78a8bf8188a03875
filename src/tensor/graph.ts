/** Lowers lazy tensors to one ggml graph. */
import { MemoryError } from "../common/errors.js";
import type { Ggml, Pointer } from "./ggml.js";
import { NODES_PER_TENSOR, ShapeError, sizeOf, type Target, type Tensor } from "./tensor.js";

export interface Graph {
  readonly pointer: Pointer;
  readonly work: number;
  /** The memory that it would take if no result were ever freed. */
  readonly bytesAtMost: number;
  /** Copies the constants in. The graph must be allocated. */
  upload(): void;
  read(tensor: Tensor): Float32Array;
  free(): void;
}

/** A ggml context with room for exactly this many tensors, since a full one aborts. */
export function createContext(ggml: Ggml, tensors: number, extraBytes = 0): Pointer {
  return ggml.init({ mem_size: tensors * ggml.tensor_overhead() + extraBytes, mem_buffer: null, no_alloc: true });
}

const MAX_TENSORS = 1_000_000;

function needed(target: Target, roots: readonly Tensor[]): Tensor[] {
  const reached = new Set(roots);
  for (const tensor of reached) for (const input of tensor.inputs) reached.add(input);
  if (roots.some((root) => root.target !== target)) throw new ShapeError("a tensor belongs to another device");
  // ggml_init aborts when it cannot allocate, so the bookkeeping itself is bounded.
  if (reached.size > MAX_TENSORS) throw new MemoryError(`A graph of ${reached.size} operations is too large.`);
  return [...reached].sort((a, b) => a.id - b.id);
}

/** Only what `outputs` and `effects` depend on is lowered, so a constant that nothing uses is never uploaded. */
export function lower(ggml: Ggml, target: Target, outputs: readonly Tensor[], effects: readonly Tensor[]): Graph {
  const tensors = needed(target, [...outputs, ...effects]);
  const capacity = tensors.length * NODES_PER_TENSOR;
  const context = createContext(ggml, capacity, ggml.graph_overhead_custom(capacity, false));
  const pointers = new Map<Tensor, Pointer>();
  const pointerOf = (tensor: Tensor) => pointers.get(tensor) as Pointer;
  const pointer: Pointer = ggml.new_graph_custom(context, capacity, false);
  let work = 0;
  let bytesAtMost = 0;
  try {
    for (const tensor of tensors) {
      const result = tensor.emit(ggml, context, tensor.inputs.map(pointerOf));
      pointers.set(tensor, result);
      if (tensor.data) ggml.set_input(result);
      if (tensor.memory !== "stored") ggml.build_forward_expand(pointer, result);
      if (tensor.memory === "own") bytesAtMost += 4 * sizeOf(tensor.shape);
      work += tensor.work;
    }
  } catch (error) {
    ggml.free(context);
    throw error;
  }
  // The allocator reuses the memory of whatever is not marked, and a view does not protect what it looks at.
  for (let tensor of outputs) {
    while (tensor.memory === "view") tensor = tensor.inputs[0];
    if (tensor.memory === "own") ggml.set_output(pointerOf(tensor));
  }
  return {
    pointer,
    work,
    bytesAtMost,
    upload() {
      for (const tensor of tensors) {
        if (tensor.data) ggml.backend_tensor_set(pointerOf(tensor), tensor.data, 0, 4 * sizeOf(tensor.shape));
      }
    },
    read(tensor) {
      const values = new Float32Array(sizeOf(tensor.shape));
      ggml.backend_tensor_get(pointerOf(tensor), values, 0, values.byteLength);
      return values;
    },
    free: () => ggml.free(context),
  };
}
