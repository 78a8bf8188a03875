/** Returns a number in [0, 1). */
export type Random = () => number;

function mix(value: number): number {
  let x = Math.imul(value ^ (value >>> 16), 0x21f0aaad);
  x = Math.imul(x ^ (x >>> 15), 0x735a2d97);
  return (x ^ (x >>> 15)) >>> 0;
}

/**
 * The seed of one purpose, such as (run, "episode", step, index). Every random draw starts from such a path, so no
 * generator state has to be saved and none depends on timing.
 */
export function deriveSeed(seed: number, ...path: (number | string)[]): number {
  let hash = mix(seed + 0x9e3779b9);
  for (const part of path) {
    if (typeof part === "string") for (let i = 0; i < part.length; i++) hash = mix(hash + part.charCodeAt(i));
    hash = mix((hash ^ mix((typeof part === "number" ? part : part.length) + 1)) + 0x9e3779b9);
  }
  return hash;
}

export function createRandom(seed: number): Random {
  const stream = mix(seed ^ 0x5bd1e995);
  let counter = mix(seed);
  return () => {
    counter = (counter + 0x9e3779b9) | 0;
    return mix(mix(counter) ^ stream) / 2 ** 32;
  };
}

/** An integer in [0, count). */
export function randomInt(random: Random, count: number): number {
  return Math.floor(random() * count);
}

export function randomNormal(random: Random): number {
  return Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
}

export function shuffled<T>(items: readonly T[], random: Random): T[] {
  const result = [...items];
  for (let i = result.length - 1; i > 0; i--) {
    const j = randomInt(random, i + 1);
    [result[i], result[j]] = [result[j], result[i]];
  }
  return result;
}
