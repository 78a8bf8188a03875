import { describe, expect, test } from "vitest";
import { readRows } from "../../src/data/rows.js";
import { fileWith, reference } from "../support/files.js";

const ROWS = [
  { prompt: 'Say "é", please;\ntwice', answer: "007" },
  { prompt: "[b]", answer: "=1+1" },
];
const fields = async (name, contents) => (await readRows(fileWith(name, contents))).map((row) => row.fields);
const csv = (separator) =>
  ["prompt,answer", '"Say ""é"", please;\ntwice"§007', "[b]§=1+1", ""].join("\n").replace(/§|,(?=answer)/g, separator);
const CLEAN = {
  jsonl: `${ROWS.map((row) => JSON.stringify(row)).join("\n")}\n`,
  json: JSON.stringify(ROWS, null, 2),
  csv: csv(","),
  tsv: csv("\t"),
};

describe.each(Object.entries(CLEAN))("%s", (ending, text) => {
  test.each([
    ["as it is", text],
    ["with a byte-order mark and CRLF", `\ufeff${text.replaceAll("\n", "\r\n")}`],
    ["with CR alone", text.replaceAll("\n", "\r")],
    ["with blank rows", `\n \n${text}\n\n`],
    ["without a last line end", text.trimEnd()],
    ["as UTF-16", Buffer.from(`\ufeff${text}`, "utf16le")],
  ])("reads the same %s", async (_, contents) =>
    expect(await fields(`data.${ending.toUpperCase()}`, contents)).toEqual(ROWS),
  );
});

test.each([
  csv(";"),
  csv("|"),
  csv(", "),
  csv("\t"),
  `sep=;\n${csv(";")}`,
  `${csv(",")},\n`,
  csv(",").replace("prompt,answer", " Prompt ,ANSWER"),
])("CSV from a spreadsheet: %#", async (text) => {
  expect(await fields("data.csv", text)).toEqual(ROWS);
});

test("JSON Lines under the name of JSON, and the reverse", async () => {
  expect([await fields("data.json", CLEAN.jsonl), await fields("data.jsonl", CLEAN.json)]).toEqual([ROWS, ROWS]);
});

test.each(["snappy", "zstd"])("Parquet from pyarrow, compressed by %s", async (codec) => {
  const rows = await readRows(reference(`tasks-${codec}.parquet`));
  expect(rows.map((row) => row.fields)).toEqual([
    { id: 1, prompt: [{ role: "user", content: "é?" }], answer: 0.5, large: "9007199254740993" },
    { id: 2, prompt: [], answer: null, large: 7 },
  ]);
});

test.each([
  ["a.jsonl", '{"a": 1}\n\n{"a": }\n', /a.jsonl, line 3: this is not valid JSON/],
  ["a.jsonl", '{"a": 1}\n7\n', /line 2: a row must be an object/],
  ["a.jsonl", Buffer.from('{"a": 1}\n{"a": "é"}', "latin1"), /line 2: this is not UTF-8/],
  ["a.json", '[\n{"a": "],"},\n{"a":\n oops},\n{"a": 3}]', /line 3: this is not valid JSON/],
  ["a.json", '[\n{"a": 1},\n{"a": 2', /line 3: .*cut short/],
  ["a.json", '{\n"rows": []\n}', /one object over several lines/],
  ["a.csv", 'a,b\n"1\n1",2\n\n3,4,5\n', /line 5: this row has 3 values, and the header 2/],
  ["a.csv", 'a,b\n1,2\n"3,4\n5,6\n', /line 3: a quote is never closed/],
  ["a.csv", "a,A\n1,2\n", /two columns are named a/],
  ["a.csv", "a,b\n", /has no rows/],
  ["a.parquet", "not Parquet at all", /Cannot read .*a.parquet/],
  ["a.xlsx", "", /must end in/],
])("a bad %s is named, by line where it has lines: %#", (name, contents, message) =>
  expect(fields(name, contents)).rejects.toThrow(message),
);
