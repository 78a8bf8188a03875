import { cpSync, existsSync, readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { beforeAll, describe, expect, test } from "vitest";
import { range } from "../../src/common/numbers.js";
import { createRandom } from "../../src/common/random.js";
import { BIN, cli, cliJson, QUICK, start, startCli } from "../support/cli.js";
import { fresh, json } from "../support/files.js";
import { checkpointOf, fingerprint, history } from "../support/gyms.js";

const STEPS = 40;
const training = (out, every = 1) => [
  "train",
  "paperclip",
  ...QUICK,
  "--steps",
  String(STEPS),
  "--set",
  `checkpoint.every=${every}`,
  "--out",
  out,
];
const posix = process.platform !== "win32";
const whole = fresh();
beforeAll(() => cliJson(training(whole, 10)));

function stepsLogged(run) {
  const file = join(run, "metrics.jsonl");
  return existsSync(file) ? readFileSync(file, "utf8").split("\n").length - 1 : 0;
}

async function until(condition) {
  while (!condition()) await sleep(2);
}

function expectSameAsWhole(run) {
  expect(fingerprint(run, STEPS)).toEqual(fingerprint(whole, STEPS));
  expect(history(run).map(({ step }) => step)).toEqual(range(STEPS, 1));
  expect(history(run)).toEqual(history(whole));
  expect(json(run, "run.json")).toMatchObject({ status: "done", result: json(whole, "run.json").result });
  expect(readdirSync(join(run, "episodes"))).toEqual(readdirSync(join(whole, "episodes")));
}

function copyOfWhole() {
  const run = fresh();
  cpSync(whole, run, { recursive: true });
  return run;
}

test.each([1, 7])(
  "killed again and again, with a checkpoint every %d steps, a run ends as if left alone",
  async (every) => {
    const [run, random] = [fresh(), createRandom(every)];
    for (const step of [0, 2, 9, 16, 27]) {
      const { child, done } = startCli(step === 0 ? training(run, every) : ["resume", run]);
      await until(() => existsSync(join(run, "run.json")) && stepsLogged(run) >= step);
      await sleep(15 * random());
      child.kill("SIGKILL");
      await done;
    }
    await cliJson(["resume", run]);
    expectSameAsWhole(run);
    expect(readdirSync(run).sort()).toEqual(["checkpoints", "episodes", "metrics.jsonl", "run.json"]);
  },
);

test.runIf(posix).each([
  ["SIGINT", 130],
  ["SIGTERM", 143],
])("%s saves and prints the resume command; until then a second writer is refused", async (signal, status) => {
  const run = fresh("my run");
  const { child, done } = startCli(training(run, 1000));
  await until(() => stepsLogged(run) >= 3);
  child.kill("SIGSTOP");
  expect(await cli(["resume", run])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining(`in use by process ${child.pid}`),
  });
  child.kill(signal);
  child.kill("SIGCONT");
  expect(await done).toMatchObject({ status, stderr: expect.stringContaining(`resume '${run}'`) });
  expect(json(run, "run.json")).toMatchObject({ status: "stopped", step: stepsLogged(run) });
  await cliJson(["resume", run]);
  expectSameAsWhole(run);
});

test.runIf(posix)("a disk that takes no more gets one message, and loses nothing", async () => {
  const run = fresh();
  const { child, done } = startCli(training(run));
  await until(() => stepsLogged(run) >= 5);
  child.kill("SIGTERM");
  await done;
  const saved = readdirSync(join(run, "checkpoints"));
  // A limit on the size of a file fails a write half way, as a full disk does.
  const { status, stderr } = await start("sh", [
    "-c",
    'ulimit -f 60; exec "$@"',
    "sh",
    process.execPath,
    BIN,
    "resume",
    run,
  ]).done;
  expect([status, /\n\s+at /.test(stderr)]).toEqual([1, false]);
  expect(stderr).toMatch(/error: Cannot write .*: the disk/);
  expect(readdirSync(join(run, "checkpoints"))).toEqual(saved);
  await cliJson(["resume", run]);
  expectSameAsWhole(run);
});

describe("a damaged checkpoint", () => {
  const flip = (file) =>
    writeFileSync(
      file,
      readFileSync(file).map((byte, i, all) => (i === all.length - 9 ? byte ^ 1 : byte)),
    );

  test.each([
    ["one wrong bit", (run) => flip(checkpointOf(run, STEPS, "actor/model.safetensors"))],
    ["half an optimiser", (run) => truncateSync(checkpointOf(run, STEPS, "actor/optimizer.safetensors"), 1000)],
    ["a missing file", (run) => rmSync(checkpointOf(run, STEPS, "actor/tokenizer.json"))],
    ["an empty manifest", (run) => writeFileSync(checkpointOf(run, STEPS, "checkpoint.json"), "")],
  ])("with %s is never used, and is made again from the one before", async (_, damage) => {
    const run = copyOfWhole();
    damage(run);
    expect(await cli(["eval", "paperclip", "--model", run])).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/step-000040 is damaged/),
    });
    expect(await cli(["resume", run])).toMatchObject({
      status: 0,
      stderr: expect.stringMatching(/is damaged.*goes on from step 30/),
    });
    expect(existsSync(`${checkpointOf(run, STEPS)}.damaged`)).toBe(true);
    expectSameAsWhole(run);
  });

  test.each([
    ["damaged", (run) => [30, 40].map((step) => flip(checkpointOf(run, step, "actor/model.safetensors")))],
    ["missing", (run) => rmSync(join(run, "checkpoints"), { recursive: true })],
  ])("with all %s, the run does not start again by itself", async (word, damage) => {
    const run = copyOfWhole();
    damage(run);
    expect(await cli(["resume", run])).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(new RegExp(`is ${word}.*no whole checkpoint`)),
    });
    expect(history(run)).toEqual(history(whole));
  });
});

test("a folder that holds something is refused, and a finished run is left as it is", async () => {
  const run = copyOfWhole();
  expect(await cli(training(run))).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/already holds something/),
  });
  expect(await cliJson(["resume", run])).toMatchObject({ status: "done", step: STEPS });
  expect(readFileSync(join(run, "metrics.jsonl"))).toEqual(readFileSync(join(whole, "metrics.jsonl")));
});

test("a run of a later format is refused", async () => {
  const run = copyOfWhole();
  writeFileSync(join(run, "run.json"), JSON.stringify({ format: 99 }));
  expect(await cli(["resume", run])).toMatchObject({ status: 2, stderr: expect.stringMatching(/format 99.*Upgrade/) });
});
