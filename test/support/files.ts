import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll } from "vitest";
import { listTensors } from "../../src/model/safetensors.js";

export const ROOT = fileURLToPath(new URL("../../", import.meta.url));
export const reference = (...names) => join(ROOT, "test/reference/data", ...names);

const scratch = mkdtempSync(join(tmpdir(), "rollcraft-test-"));
let count = 0;
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

/** A path that does not exist yet. */
export function fresh(name = "out") {
  const folder = join(scratch, String(count++));
  mkdirSync(folder);
  return join(folder, name);
}

export function fileWith(name, contents) {
  const file = fresh(name);
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, contents);
  return file;
}

export const json = (...path) => JSON.parse(readFileSync(join(...path), "utf8"));
export const jsonLines = (...path) =>
  readFileSync(join(...path), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

/** Of a float32 file: { name: { shape, values } }. */
export function tensorsIn(file) {
  const bytes = readFileSync(file);
  const entries = [...listTensors(file)].map(([name, { shape, start, end }]) => [
    name,
    { shape, values: new Float32Array(Uint8Array.from(bytes.subarray(start, end)).buffer) },
  ]);
  return Object.fromEntries(entries);
}
