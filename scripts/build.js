// Compiles src/ to dist/, unless dist/ is newer than everything that it is made from.
import { execFileSync } from "node:child_process";
import { chmodSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

const STAMP = join("dist", ".built");
const changed = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const inputs = ["tsconfig.json", "src", ...readdirSync("src", { recursive: true }).map((name) => join("src", name))];

if (inputs.some((path) => changed(path) >= changed(STAMP))) {
  rmSync("dist", { recursive: true, force: true });
  try {
    execFileSync(process.execPath, [createRequire(import.meta.url).resolve("typescript/bin/tsc")], {
      stdio: "inherit",
    });
  } catch {
    process.exit(1);
  }
  chmodSync(join("dist", "cli", "main.js"), 0o755);
  writeFileSync(STAMP, "");
}
