import { cpSync, existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, test } from "vitest";
import { start, succeed } from "../support/cli.js";
import { fresh, ROOT, reference } from "../support/files.js";

/** A repository with the working tree as it is now. */
async function snapshot() {
  const cwd = fresh();
  const names = (
    await succeed("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], { cwd: ROOT })
  ).split("\0");
  for (const name of names.filter((one) => one && existsSync(join(ROOT, one)))) {
    cpSync(join(ROOT, name), join(cwd, name));
  }
  for (const args of [
    ["init"],
    ["add", "."],
    ["-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "test"],
  ])
    await succeed("git", args, { cwd });
  return `git+${pathToFileURL(cwd)}`;
}

async function packed() {
  const folder = dirname(fresh());
  await succeed("npm", ["pack", "--pack-destination", folder], { cwd: ROOT });
  return join(folder, readdirSync(folder)[0]);
}

test.each([
  ["a packed file", packed],
  ["a git URL", snapshot],
])("installed from %s, the command and the typed library run", async (_, source) => {
  const cwd = fresh();
  mkdirSync(cwd);
  writeFileSync(join(cwd, "package.json"), '{"type": "module"}');
  await succeed("npm", ["install", "--no-audit", await source()], { cwd });
  const trained = await start("npx", ["--no", "rollcraft", "train", "paperclip", "--steps", "2"], {
    cwd,
    env: { ROLLCRAFT_CACHE: fresh() },
  }).done;
  expect(trained).toMatchObject({ status: 0, stderr: expect.stringContaining(", tuned kernels") });

  cpSync(join(ROOT, "examples"), cwd, { recursive: true });
  const types = [
    "--strict",
    "--noEmit",
    "--skipLibCheck",
    "--module",
    "nodenext",
    "--target",
    "es2023",
    "--typeRoots",
    join(ROOT, "node_modules/@types"),
    "--types",
    "node",
  ];
  expect(
    (
      await start(
        join(ROOT, "node_modules/.bin/tsc"),
        [...types, ...readdirSync(join(ROOT, "examples")).filter((name) => name.endsWith(".ts"))],
        { cwd },
      ).done
    ).stdout,
  ).toBe("");
  expect(await succeed("npx", ["--no", "jiti", "own-loop.ts", reference("llama"), "1"], { cwd })).toMatch(/^step 1:/);
});
