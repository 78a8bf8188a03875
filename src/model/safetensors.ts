/** Safetensors files: a JSON header, then raw little-endian values. They are read and written a piece at a time. */
import { closeSync, fstatSync, openSync, readSync, writeFileSync } from "node:fs";
import { z } from "zod";
import { InputError } from "../common/errors.js";
import { cannotRead, parseJson, writing } from "../common/files.js";
import { parse } from "../common/schema.js";
import type { Store } from "../tensor/store.js";
import { type Shape, sameShape, sizeOf } from "../tensor/tensor.js";

export interface StoredTensor {
  file: string;
  dtype: string;
  shape: Shape;
  /** Byte offsets in the file. */
  start: number;
  end: number;
}

const whole = z.int().nonnegative();
const headerSchema = z
  .object({ __metadata__: z.unknown().optional() })
  .catchall(z.object({ dtype: z.string(), shape: z.array(whole), data_offsets: z.tuple([whole, whole]) }));
const MAX_HEADER_BYTES = 100e6;
const VALUES_PER_PIECE = 2 ** 20;
const BYTES: Record<string, number> = { F32: 4, F16: 2, BF16: 2 };

function damaged(file: string, how: string): InputError {
  return new InputError(`${file} is damaged: ${how}. Replace it with a whole copy.`);
}

function withFile<T>(file: string, use: (read: (into: Uint8Array, at: number) => void, size: number) => T): T {
  let descriptor: number | undefined;
  try {
    descriptor = openSync(file, "r");
    const read = (into: Uint8Array, at: number) => {
      for (let done = 0; done < into.length; ) {
        const count = readSync(descriptor as number, into, done, into.length - done, at + done);
        if (count === 0) throw damaged(file, "it ends too soon");
        done += count;
      }
    };
    return use(read, fstatSync(descriptor).size);
  } catch (error) {
    throw cannotRead(file, error);
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}

export function listTensors(file: string): Map<string, StoredTensor> {
  return withFile(file, (read, size) => {
    const lead = Buffer.alloc(8);
    read(lead, 0);
    if (lead.toString() === "version ") {
      throw new InputError(`${file} is only a Git LFS pointer. Run git lfs pull there.`);
    }
    const length = Number(lead.readBigUInt64LE());
    if (length > Math.min(size - 8, MAX_HEADER_BYTES)) throw damaged(file, "it has no safetensors header");
    const text = Buffer.alloc(length);
    read(text, 8);
    const where = `The header of ${file}`;
    const { __metadata__, ...entries } = parse(headerSchema, parseJson(text.toString(), where), where);
    const tensors = new Map<string, StoredTensor>();
    for (const [name, { dtype, shape, data_offsets }] of Object.entries(entries)) {
      const [start, end] = data_offsets.map((offset) => 8 + length + offset);
      if (end > size) throw damaged(file, "it ends too soon");
      if (dtype in BYTES && end - start !== BYTES[dtype] * sizeOf(shape)) {
        throw damaged(file, `${name} has the wrong length`);
      }
      tensors.set(name, { file, dtype, shape, start, end });
    }
    return tensors;
  });
}

let halves: Float32Array | undefined;

function fromHalf(bits: number): number {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, (bits & 1023) / 1024];
  if (exponent === 31) return fraction === 0 ? sign * Number.POSITIVE_INFINITY : Number.NaN;
  return sign * (exponent === 0 ? fraction * 2 ** -14 : (1 + fraction) * 2 ** (exponent - 15));
}

function widen(from: Uint16Array, to: Float32Array, dtype: string): void {
  if (dtype === "BF16") {
    const bits = new Uint32Array(to.buffer);
    for (let i = 0; i < to.length; i++) bits[i] = from[i] << 16;
    return;
  }
  halves ??= Float32Array.from({ length: 2 ** 16 }, (_, bits) => fromHalf(bits));
  for (let i = 0; i < to.length; i++) to[i] = halves[from[i]];
}

/** Fills every tensor of `store` from the stored one of the same name. `source` is for messages. */
export function readInto(store: Store, stored: ReadonlyMap<string, StoredTensor>, source: string): void {
  const [wide, narrow] = [new Float32Array(VALUES_PER_PIECE), new Uint16Array(VALUES_PER_PIECE)];
  for (const [name, { shape }] of store.tensors) {
    const found = stored.get(name);
    if (!found) throw new InputError(`${source} lacks the tensor ${name}.`);
    if (!sameShape(found.shape, shape)) {
      throw new InputError(`In ${source}, ${name} has the shape [${found.shape}] instead of [${shape}].`);
    }
    if (!(found.dtype in BYTES)) {
      throw new InputError(`In ${source}, ${name} is ${found.dtype}. Only F32, F16 and BF16 can be read.`);
    }
    const width = BYTES[found.dtype];
    withFile(found.file, (read) => {
      for (let at = 0; at < sizeOf(shape); at += VALUES_PER_PIECE) {
        const values = wide.subarray(0, Math.min(VALUES_PER_PIECE, sizeOf(shape) - at));
        read(new Uint8Array((width === 4 ? wide : narrow).buffer, 0, width * values.length), found.start + width * at);
        if (width === 2) widen(narrow, values, found.dtype);
        store.write(name, values, at);
      }
    });
  }
}

export interface TensorToWrite {
  name: string;
  shape: Shape;
  values(): Float32Array | Promise<Float32Array>;
}

export function contentsOf(store: Store, prefix = ""): TensorToWrite[] {
  return [...store.tensors].map(([name, { shape }]) => ({
    name: prefix + name,
    shape,
    values: () => store.read(name),
  }));
}

/** Writes float32. */
export async function writeTensors(file: string, tensors: readonly TensorToWrite[]): Promise<void> {
  const header: Record<string, unknown> = { __metadata__: { format: "pt" } };
  let offset = 0;
  for (const { name, shape } of tensors) {
    header[name] = { dtype: "F32", shape, data_offsets: [offset, offset + 4 * sizeOf(shape)] };
    offset += 4 * sizeOf(shape);
  }
  const json = Buffer.from(JSON.stringify(header));
  const lead = Buffer.alloc(8 + 8 * Math.ceil(json.length / 8), " ");
  lead.writeBigUInt64LE(BigInt(lead.length - 8));
  json.copy(lead, 8);
  const descriptor = writing(file, () => openSync(file, "w"));
  const append = (bytes: NodeJS.ArrayBufferView) => writing(file, () => writeFileSync(descriptor, bytes));
  try {
    append(lead);
    for (const { values } of tensors) {
      const all = await values();
      // One write takes at most 2 GB.
      for (let at = 0; at < all.length; at += 2 ** 26) append(all.subarray(at, at + 2 ** 26));
    }
  } finally {
    closeSync(descriptor);
  }
}
