import { RollcraftError } from "../../common/errors.js";
import { openDevice } from "../../tensor/device.js";
import { GGML_VERSION } from "../../tensor/ggml.js";
import { matmul } from "../../tensor/ops/matmul.js";
import { constant } from "../../tensor/tensor.js";

export interface Machine {
  ggml: string;
  device: string;
  threads: number;
  /** The default limit, in bytes. */
  memory: number;
  kernels: "tuned" | "stock";
  kernelProblem?: string;
}

/** Opens the default device, and checks that it can multiply. */
export async function inspectMachine(): Promise<Machine> {
  const device = await openDevice();
  try {
    const square = constant(device, [1, 2, 3, 4], [2, 2]);
    const [product] = await device.run([matmul(square, square)]);
    if (product.join() !== "7,10,15,22") {
      throw new RollcraftError(
        `A test product came out as ${product.join()}. Train with --set kernels=stock, and report this.`,
      );
    }
    const { description, threads, memoryLimit, kernels, kernelProblem } = device;
    return {
      ggml: GGML_VERSION,
      device: description,
      threads,
      memory: memoryLimit,
      kernels: kernels ? "tuned" : "stock",
      kernelProblem,
    };
  } finally {
    await device.dispose();
  }
}
