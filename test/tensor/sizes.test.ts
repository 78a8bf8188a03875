/** Sizes that cross the kernels' blocks and are split among threads, against plain loops and the stock ops. */
import fc from "fast-check";
import { afterAll, test } from "vitest";
import { range } from "../../src/common/numbers.js";
import { createRandom, randomNormal } from "../../src/common/random.js";
import { backward, watch } from "../../src/tensor/autograd.js";
import { openDevice } from "../../src/tensor/device.js";
import { causalAttention } from "../../src/tensor/ops/attention.js";
import { add } from "../../src/tensor/ops/elementwise.js";
import { matmul } from "../../src/tensor/ops/matmul.js";
import { rmsNorm } from "../../src/tensor/ops/norm.js";
import { rotary } from "../../src/tensor/ops/rope.js";
import { reshape } from "../../src/tensor/ops/shape.js";
import { softmaxStats } from "../../src/tensor/ops/softmax.js";
import { swiglu } from "../../src/tensor/ops/swiglu.js";
import { constant, sizeOf } from "../../src/tensor/tensor.js";
import { expectClose, KERNELS } from "../support/numeric.js";

const devices = await Promise.all(KERNELS.map((kernels) => openDevice({ kernels, threads: 3 })));
afterAll(() => Promise.all(devices.map((device) => device.dispose())));

function noise(device, shape, seed) {
  const random = createRandom(seed);
  return constant(
    device,
    Float32Array.from({ length: sizeOf(shape) }, () => randomNormal(random)),
    shape,
  );
}

/** A device uses its threads only for enough work, so small cases run beside this. */
const ballast = (device) =>
  matmul(
    constant(device, new Float32Array(400 * 250), [400, 250]),
    constant(device, new Float32Array(250 * 400), [250, 400]),
  );

test("matrix products equal the plain loop", async () => {
  const side = fc.constantFrom(1, 5, 6, 7, 17, 65, 131);
  const sizes = fc.oneof(
    fc.tuple(side, fc.constantFrom(1, 3, 129, 257, 2051), side),
    fc.tuple(fc.constantFrom(1, 7), fc.constant(701), fc.constant(523)),
  );
  await fc.assert(
    fc.asyncProperty(sizes, fc.boolean(), fc.boolean(), async ([m, k, n], transposeA, transposeB) => {
      for (const device of devices) {
        const [a, b] = [noise(device, transposeA ? [k, m] : [m, k], 1), noise(device, transposeB ? [n, k] : [k, n], 2)];
        const expected = range(m * n).map((at) => {
          const [i, j] = [Math.floor(at / n), at % n];
          let total = 0;
          for (let d = 0; d < k; d++) {
            total += a.data[transposeA ? d * m + i : i * k + d] * b.data[transposeB ? j * k + d : d * n + j];
          }
          return total;
        });
        expectClose(
          (await device.run([matmul(a, b, { transposeA, transposeB })], [ballast(device)]))[0],
          expected,
          1e-5,
          "",
          1,
        );
      }
    }),
  );
});

test.runIf(KERNELS.length > 1)(
  "a block over any forest of sequences has the same gradients on tuned and stock ops",
  async () => {
    const branch = fc.record({
      length: fc.constantFrom(1, 2, 5, 6, 97, 130),
      shares: fc.double({ min: 0, max: 1, noNaN: true }),
    });
    await fc.assert(
      fc.asyncProperty(
        fc.array(branch, { minLength: 1, maxLength: 6 }),
        fc.constantFrom([1, 1, 2], [6, 2, 18], [3, 3, 64]),
        async (branches, [heads, kvHeads, size]) => {
          let [path, count] = [[], 0];
          const segments = branches.map(({ length, shares }) => {
            path = [...path.slice(0, Math.floor(shares * path.length)), ...range(length, count)];
            count += length;
            return { queries: length, keys: path };
          });
          const results = await Promise.all(
            devices.map((device) => {
              const leaves = [[count, heads, size], [count, kvHeads, size], [count, kvHeads, size], [size]].map(
                (shape, i) => watch(noise(device, shape, i)),
              );
              const [q, k, v, weight] = leaves;
              const rotate = rotary(
                device,
                range(count),
                Float32Array.from(range(size / 2), (i) => 0.5 ** i),
              );
              const mixed = causalAttention(device, segments, count)(rotate(rmsNorm(q, weight, 0.1)), rotate(k), v);
              const stats = softmaxStats(reshape(add(swiglu(mixed, q), mixed), [count, heads * size]));
              const found = backward(stats, noise(device, stats.shape, 9));
              return device.run([stats, ...leaves.map((leaf) => found.get(leaf))], [ballast(device)]);
            }),
          );
          for (const [i, values] of results[0].entries()) expectClose(values, results[1][i], 1e-4, `result ${i}`, 0.1);
        },
      ),
      { numRuns: 25 },
    );
  },
);
