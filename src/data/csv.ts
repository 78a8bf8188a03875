/** CSV as spreadsheets save it: commas, semicolons, tabs or bars, under one row of names. Every value is a string. */
import { CsvError, parse } from "csv-parse/sync";
import { InputError } from "../common/errors.js";
import { readText } from "../common/files.js";
import type { DataRow } from "./rows.js";

/** The one that the header uses most outside quotes. Under a single name, a comma in a row is then caught. */
function separatorOf(header: string, file: string): string {
  const uses = (separator: string) => header.split(separator).length;
  return [/\.tsv$/i.test(file) ? "\t" : ",", ",", ";", "\t", "|"].reduce((best, other) =>
    uses(other) > uses(best) ? other : best,
  );
}

/** `Prompt` and `PROMPT` become `prompt`; a name in camel case stays as it is. */
function fieldName(name: string): string {
  const trimmed = name.trim();
  return /\p{Ll}\p{Lu}/u.test(trimmed) ? trimmed : trimmed.toLowerCase();
}

export function readCsv(file: string): DataRow[] {
  const whole = readText(file).replace(/\r\n?/g, "\n");
  // Excel's way to name the separator.
  const hint = /^sep=(.)(?=\n)/i.exec(whole);
  const text = whole.slice(hint?.[0].length ?? 0);
  const header = (/[^\r\n]*[^\s,;|][^\r\n]*/.exec(text.slice(0, 100_000))?.[0] ?? "").replace(/"[^"]*"/g, "");
  const delimiter = hint?.[1] ?? separatorOf(header, file);
  const rows: DataRow[] = [];
  let names: string[] | undefined;
  let line = 1;

  function take(cells: string[], where: string): void {
    if (cells.every((cell) => cell.trim() === "")) return;
    if (!names) {
      names = cells.map(fieldName);
      while (names.at(-1) === "") names.pop();
      const repeated = names.find((name, i) => name && names?.indexOf(name) !== i);
      if (repeated) throw new InputError(`${where}: two columns are named ${repeated}.`);
    } else if (cells.length < names.length || cells.slice(names.length).some((cell) => cell.trim() !== "")) {
      throw new InputError(
        `${where}: this row has ${cells.length} values, and the header ${names.length}. The first row must name the columns, and a value that holds the separator needs quotes.`,
      );
    } else
      rows.push({ fields: Object.fromEntries(names.map((name, i) => [name || `column${i + 1}`, cells[i]])), where });
  }

  try {
    parse(text, {
      delimiter,
      // Whoever puts a space after each separator does so in the header too.
      ltrim: delimiter !== "\t" && header.includes(`${delimiter} `),
      record_delimiter: "\n",
      relax_column_count: true,
      relax_quotes: true,
      on_record(cells: string[], { lines }) {
        take(cells, `${file}, line ${line}`);
        line = lines + 1;
        return null;
      },
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw new InputError(
      `${file}, line ${line}: ${error.code === "CSV_QUOTE_NOT_CLOSED" ? "a quote is never closed" : error.message}.`,
    );
  }
  return rows;
}
