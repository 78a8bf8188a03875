/** Runs every example in the docs. A block with a name after its language is a file; `sh` blocks are run in order. */
import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { BIN, start } from "../support/cli.js";
import { fresh, ROOT } from "../support/files.js";

const PAGES = [
  "README.md",
  ...readdirSync(join(ROOT, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
/** .ci/run and install.test.ts run these, and the benchmarks need a quiet machine. */
const ELSEWHERE = /^(npm |npx jiti bench\/)/;
const SHORTER = { train: "--steps 2 --set batch.tasks=2 --set eval.limit=2", eval: "--runs 1" };
const blocksOf = (page) =>
  [...readFileSync(join(ROOT, page), "utf8").matchAll(/^```(\w*) ?(.*)\n([\s\S]*?)^```$/gm)].filter(
    ([, language]) => language !== "text",
  );

test.each(PAGES.filter((page) => blocksOf(page).length > 0))("%s", async (page) => {
  const cwd = fresh();
  mkdirSync(join(cwd, "node_modules"), { recursive: true });
  symlinkSync(ROOT, join(cwd, "node_modules/rollcraft"));
  cpSync(join(ROOT, "examples"), join(cwd, "examples"), { recursive: true });
  const programs = { rollcraft: BIN, jiti: join(ROOT, "node_modules/.bin/jiti") };
  for (const [, language, name, text] of blocksOf(page)) {
    if (language !== "sh") {
      expect(name, `a ${language} block needs a file name`).not.toBe("");
      writeFileSync(join(cwd, name), text);
      continue;
    }
    for (const line of text
      .trim()
      .split("\n")
      .filter((one) => !ELSEWHERE.test(one))) {
      const [, program, rest] = /^npx (rollcraft|jiti) (.*?)(\s+#.*)?$/.exec(line);
      const { status, stderr } = await start(
        "sh",
        ["-c", `node "$0" ${rest} ${SHORTER[rest.split(" ")[0]] ?? ""}`, programs[program]],
        { cwd, input: "10\n" },
      ).done;
      expect(status, `${line}\n${stderr}`).toBe(0);
    }
  }
});
