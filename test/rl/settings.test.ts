import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { keysOf } from "../../src/common/schema.js";
import { optionsSchema } from "../../src/gyms/paperclip/options.js";
import { settingsSchema } from "../../src/rl/settings.js";
import { ROOT } from "../support/files.js";

test.each([
  ["settings.md", keysOf(settingsSchema)],
  ["paperclip.md", keysOf(optionsSchema, "gym.")],
])("docs/%s names every setting", (page, keys) => {
  const text = readFileSync(join(ROOT, "docs", page), "utf8");
  const leaves = keys.filter((key) => !keys.some((other) => other.startsWith(`${key}.`)));
  expect(leaves.length).toBeGreaterThan(10);
  expect(leaves.filter((key) => !text.includes(`\`${key}\``))).toEqual([]);
});
