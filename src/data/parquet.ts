import { statSync } from "node:fs";
import { asyncBufferFromFile, parquetMetadataAsync, parquetReadObjects } from "hyparquet";
import { compressors } from "hyparquet-compressors";
import { InputError } from "../common/errors.js";
import { cannotRead, MAX_TEXT_BYTES } from "../common/files.js";
import { formatBytes, sum } from "../common/numbers.js";
import { isRecord } from "../common/schema.js";
import type { DataRow } from "./rows.js";

const MAX_ROWS = 10e6;

/** What the same row would be in JSON. A whole number too large for that becomes a string, and keeps its digits. */
function plain(value: unknown): unknown {
  if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  if (value instanceof Date) return value.toISOString();
  if (Array.isArray(value) || ArrayBuffer.isView(value)) return Array.from(value as unknown[], plain);
  return isRecord(value)
    ? Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, plain(inner)]))
    : (value ?? null);
}

export async function readParquet(path: string): Promise<DataRow[]> {
  try {
    statSync(path);
    const file = await asyncBufferFromFile(path);
    const metadata = await parquetMetadataAsync(file);
    const bytes = sum(metadata.row_groups.map((group) => Number(group.total_byte_size)));
    if (bytes > MAX_TEXT_BYTES || metadata.num_rows > MAX_ROWS) {
      throw new InputError(
        `${path} unpacks to ${metadata.num_rows} rows and ${formatBytes(bytes)}; the limits are ${MAX_ROWS} and ${formatBytes(MAX_TEXT_BYTES)}.`,
      );
    }
    const rows = await parquetReadObjects({ file, metadata, compressors });
    return rows.map((row, i) => ({ fields: plain(row) as DataRow["fields"], where: `${path}, row ${i + 1}` }));
  } catch (error) {
    throw cannotRead(path, error);
  }
}
