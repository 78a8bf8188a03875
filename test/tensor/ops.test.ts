import { afterAll, describe, expect, test, vi } from "vitest";
import { range } from "../../src/common/numbers.js";
import { createAdamW } from "../../src/tensor/adamw.js";
import { backward, watch } from "../../src/tensor/autograd.js";
import { openDevice } from "../../src/tensor/device.js";
import { causalAttention } from "../../src/tensor/ops/attention.js";
import { add, clamp, exp, maximum, mul, scale, sub } from "../../src/tensor/ops/elementwise.js";
import { matmul } from "../../src/tensor/ops/matmul.js";
import { rmsNorm } from "../../src/tensor/ops/norm.js";
import { rotary } from "../../src/tensor/ops/rope.js";
import {
  broadcast,
  concat,
  gather,
  permute,
  reshape,
  scatter,
  sumAll,
  sumRows,
  take,
} from "../../src/tensor/ops/shape.js";
import { MASKED, softmax, softmaxStats } from "../../src/tensor/ops/softmax.js";
import { swiglu } from "../../src/tensor/ops/swiglu.js";
import { constant } from "../../src/tensor/tensor.js";
import { reference, tensorsIn } from "../support/files.js";
import { expectClose, KERNELS } from "../support/numeric.js";

const stored = tensorsIn(reference("ops.safetensors"));
const cases = Object.keys(stored)
  .filter((name) => name.endsWith("/seed"))
  .map((name) => name.split("/")[0]);

const attention = (segments) => (q, k, v) =>
  causalAttention(
    q.target,
    segments.map(([queries, keys]) => ({ queries, keys })),
    k.shape[0],
  )(q, k, v);
/** By a case's whole name, or else its first word. */
const OPS = {
  add,
  sub,
  mul,
  exp,
  maximum,
  softmax,
  softmaxStats,
  swiglu,
  sumRows,
  sumAll,
  scale: (x) => scale(x, -2.5, 3),
  clamp: (x) => add(clamp(x, -0.5, 0.7), x),
  reused: (x) => add(mul(x, x), mul(exp(x), x)),
  rmsNorm: (x, weight) => rmsNorm(x, weight, 1e-5),
  "swiglu extreme": (gate, up) => scale(swiglu(gate, up), 1e-4),
  rope: (x) =>
    rotary(
      x.target,
      [0, 1, 2, 700, 1],
      Float32Array.from(range(x.shape[2] / 2), (i) => 0.5 ** i),
    )(x),
  "softmaxStats masked": (x) => softmaxStats(add(x, constant(x.target, [0, MASKED, 0, MASKED, MASKED]))),
  "attention one": attention([[1, [0]]]),
  "attention tree": attention([
    [4, range(4)],
    [3, [0, 1, 4, 5, 6]],
    [1, [0, 1, 4, 7]],
    [7, range(7, 8)],
  ]),
  "attention long": attention([
    [139, range(139)],
    [7, [...range(131), ...range(7, 139)]],
  ]),
  permute: (x) => permute(x, [2, 0, 3, 1]),
  concat: (...parts) => concat(parts),
  reshape: (x) => reshape(x, [3, 4]),
  broadcast: (x) => broadcast(x, [2, 3, 5]),
  gather: (x) => gather(x, [4, 0, 4, 2]),
  scatter: (x) => scatter(x, [4, 0, 4, 2], 5),
  take: (x) => take(x, [14, 3, 3]),
};

function opOf(name) {
  const [word, , flags = ""] = name.split(" ");
  if (word === "matmul") {
    return (a, b) => matmul(a, b, { transposeA: flags.includes("A"), transposeB: flags.includes("B") });
  }
  return OPS[name] ?? OPS[word];
}

// The vector widths of NEON and AVX-512 compile anywhere, so the code of those processors is tested too.
const variants = [
  ...KERNELS.map((kernels) => [kernels, ""]),
  ...(KERNELS.includes("tuned")
    ? [
        ["tuned", "-DLANES=4"],
        ["tuned", "-DLANES=16"],
      ]
    : []),
];
const devices = [];
for (const [kernels, flags] of variants) {
  vi.stubEnv("ROLLCRAFT_CFLAGS", flags);
  devices.push([`${kernels} ${flags}`, await openDevice({ kernels })]);
}
afterAll(() => Promise.all(devices.map(([, device]) => device.dispose())));

describe.each(devices)("%s ops agree with PyTorch", (_, device) => {
  const load = (name) => constant(device, stored[name].values, stored[name].shape);

  test.each(cases)("%s", async (name) => {
    const inputs = range(3)
      .filter((i) => `${name}/input${i}` in stored)
      .map((i) => watch(load(`${name}/input${i}`)));
    const result = opOf(name)(...inputs);
    const found = backward(result, load(`${name}/seed`));
    const [values, ...gradients] = await device.run([result, ...inputs.map((input) => found.get(input))]);
    expect(result.shape).toEqual(stored[`${name}/result`].shape);
    expectClose(values, stored[`${name}/result`].values, 1e-4, "result");
    for (const [i, gradient] of gradients.entries()) {
      expectClose(gradient, stored[`${name}/gradient${i}`].values, 1e-4, `gradient ${i}`);
    }
  });

  test("AdamW", async () => {
    const names = ["matrix", "vector"];
    const store = device.store(new Map(names.map((name) => [name, stored[`adamw/${name}`].shape])), {
      purpose: "a test",
      trainable: true,
    });
    for (const name of names) store.write(name, stored[`adamw/${name}`].values);
    const adam = createAdamW(device, store.tensors);
    for (const step of range(3)) {
      await device.run(
        [],
        adam.accumulate(new Map(names.map((name) => [store.get(name), load(`adamw/${name}/gradient${step}`)]))),
      );
      await adam.step({ lr: 0.05, beta1: 0.8, beta2: 0.95, epsilon: 1e-3, weightDecay: 0.1, maxGradNorm: 1.5 });
    }
    for (const name of names) expectClose(store.read(name), stored[`adamw/${name}/result`].values, 1e-5);
  });
});
