/** Reads a data set into rows, each of which knows where it came from. */
import { extname } from "node:path";
import { InputError } from "../common/errors.js";
import { parseJson, readText } from "../common/files.js";
import { isRecord } from "../common/schema.js";

export interface DataRow {
  fields: Record<string, unknown>;
  /** Such as "data.csv, line 12". */
  where: string;
}

function toRow(value: unknown, where: string): DataRow {
  if (!isRecord(value)) {
    throw new InputError(`${where}: a row must be an object with named fields, such as {"prompt": "…"}.`);
  }
  return { fields: value, where };
}

function readJsonLines(file: string, text: string): DataRow[] {
  return text.split(/\r\n|\n|\r/).flatMap((line, i) => {
    const where = `${file}, line ${i + 1}`;
    // Files that were joined end to end have a byte-order mark in the middle, which trim() takes too.
    return line.trim() ? [toRow(parseJson(line.trim(), where), where)] : [];
  });
}

/** Cuts a JSON array at its own commas, so that each item is parsed, and blamed, by itself. */
function readJsonArray(file: string, text: string): DataRow[] {
  const rows: DataRow[] = [];
  let [line, depth, from, itemLine, inString] = [1, 0, 0, 0, false];
  for (let at = 0; at < text.length; at++) {
    const c = text[at];
    if (c === "\n" || (c === "\r" && text[at + 1] !== "\n")) {
      line++;
      // No string spans lines, so a missing quote spoils only its own item.
      inString = false;
    } else if (inString) {
      if (c === "\\") at++;
      else inString = c !== '"';
    } else if (depth === 1 && (c === "," || c === "]")) {
      const where = `${file}, line ${itemLine || line}`;
      if (itemLine || c === ",") rows.push(toRow(parseJson(text.slice(from, at), where), where));
      if (c === "]" && text.slice(at + 1).trim()) {
        throw new InputError(`${file}, line ${line}: there is text after the end of the list.`);
      }
      if (c === "]") return rows;
      itemLine = 0;
    } else if (c !== " " && c !== "\t" && c !== "\r") {
      if (depth === 1 && !itemLine) [itemLine, from] = [line, at];
      if (c === "[" || c === "{") depth++;
      else if (c === "]" || c === "}") depth--;
      else if (c === '"') inString = true;
    }
  }
  throw new InputError(
    `${file}, line ${itemLine || line}: a bracket from here on is never closed. The file may be cut short.`,
  );
}

/** Either ending is found on either kind of file. */
function readJsonRows(file: string): DataRow[] {
  const text = readText(file);
  const isList = /^\s*\[/.test(text) && (extname(file).toLowerCase() === ".json" || /^\s*\[\s*{/.test(text));
  if (isList) return readJsonArray(file, text);
  if (/^\s*{\s*$/.test(text.trimStart().split(/[\r\n]/, 1)[0])) {
    throw new InputError(`${file} holds one object over several lines. Give a list of rows, or one row on each line.`);
  }
  return readJsonLines(file, text);
}

export async function readRows(file: string): Promise<DataRow[]> {
  const ending = extname(file).toLowerCase();
  let rows: DataRow[];
  if ([".jsonl", ".ndjson", ".json"].includes(ending)) rows = readJsonRows(file);
  else if ([".csv", ".tsv"].includes(ending)) rows = (await import("./csv.js")).readCsv(file);
  else if (ending === ".parquet") rows = await (await import("./parquet.js")).readParquet(file);
  else {
    throw new InputError(
      `Cannot tell the format of ${file}. Its name must end in .jsonl, .json, .csv, .tsv or .parquet.`,
    );
  }
  if (rows.length === 0) throw new InputError(`${file} has no rows.`);
  return rows;
}

/** A field by its name in any letter case. */
export function fieldOf(fields: Record<string, unknown>, name: string): unknown {
  return Object.hasOwn(fields, name)
    ? fields[name]
    : Object.entries(fields).find(([key]) => key.trim().toLowerCase() === name)?.[1];
}
