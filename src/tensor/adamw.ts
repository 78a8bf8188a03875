/** AdamW with clipping of the global gradient norm, over gradients that accumulate on the device. */
import { sum } from "../common/numbers.js";
import type { Device } from "./device.js";
import { mul, scale } from "./ops/elementwise.js";
import { sumAll } from "./ops/shape.js";
import type { Store } from "./store.js";
import { check, constant, node, sameShape, type Tensor } from "./tensor.js";

export interface AdamStep {
  lr: number;
  beta1: number;
  beta2: number;
  epsilon: number;
  weightDecay: number;
  /** Zero leaves the gradient as it is. */
  maxGradNorm: number;
}

export interface AdamW {
  readonly gradients: Store;
  /** Named `m.` and `v.` plus the parameter's name. */
  readonly moments: Store;
  steps: number;
  /** Effects that add the parameters' entries in `found` to the stored gradients. */
  accumulate(found: ReadonlyMap<Tensor, Tensor>): Tensor[];
  /** Returns the norm before clipping, and clears the gradients. If the norm is not finite, no weight changes. */
  step(options: AdamStep): Promise<number>;
  dispose(): void;
}

function addInto(total: Tensor, part: Tensor): Tensor {
  check(sameShape(total.shape, part.shape), "accumulate", total, part);
  return node(total.shape, [total, part], (ggml, context, [a, b]) => ggml.add_inplace(context, a, b), {
    memory: "view",
  });
}

export function createAdamW(device: Device, parameters: ReadonlyMap<string, Tensor>): AdamW {
  const entries = [...parameters];
  // ggml aborts on an update of anything that is not marked as a parameter.
  for (const [name, parameter] of entries) {
    check(parameter.tracked && parameter.memory === "stored", `training ${name}`, parameter);
  }
  const shapes = (prefix: string) => entries.map(([name, { shape }]) => [prefix + name, shape] as const);
  const gradients = device.store(new Map(shapes("")), { purpose: "the gradients" });
  let moments: Store;
  try {
    moments = device.store(new Map([...shapes("m."), ...shapes("v.")]), { purpose: "the optimiser" });
  } catch (error) {
    gradients.dispose();
    throw error;
  }
  gradients.clear();
  moments.clear();
  const names = new Map(entries.map(([name, parameter]) => [parameter, name]));

  async function update({ lr, beta1, beta2, epsilon, weightDecay }: AdamStep, shrink: number): Promise<void> {
    const t = adam.steps + 1;
    const settings = (decay: number) =>
      constant(device, [lr, beta1, beta2, epsilon, decay, 1 / (1 - beta1 ** t), 1 / (1 - beta2 ** t)]);
    // As is usual for transformers, norm weights and biases do not decay.
    const [decaying, lasting] = [settings(weightDecay), settings(0)];
    const effects = entries.map(([name, parameter]) => {
      const gradient = shrink < 1 ? scale(gradients.get(name), shrink) : gradients.get(name);
      const inputs = [
        parameter,
        gradient,
        moments.get(`m.${name}`),
        moments.get(`v.${name}`),
        parameter.shape.length > 1 ? decaying : lasting,
      ];
      return node(parameter.shape, inputs, (ggml, context, pointers) => ggml.opt_step_adamw(context, ...pointers), {
        memory: "view",
      });
    });
    await device.run([], effects);
    adam.steps = t;
  }

  const adam: AdamW = {
    gradients,
    moments,
    steps: 0,
    accumulate: (found) =>
      [...found].flatMap(([parameter, gradient]) => {
        const name = names.get(parameter);
        return name === undefined ? [] : [addInto(gradients.get(name), gradient)];
      }),
    async step(options) {
      const squares = await device.run(
        [...gradients.tensors.values()].map((gradient) => sumAll(mul(gradient, gradient))),
      );
      const norm = Math.sqrt(sum(squares.map(([value]) => value)));
      if (Number.isFinite(norm)) {
        await update(options, options.maxGradNorm > 0 ? options.maxGradNorm / (norm + 1e-6) : 1);
      }
      gradients.clear();
      return norm;
    },
    dispose() {
      gradients.dispose();
      moments.dispose();
    },
  };
  return adam;
}
