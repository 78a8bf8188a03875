import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { createProgress } from "../../src/cli/progress.js";
import { createScreen } from "../../src/cli/screen.js";
import { cli, cliJson, QUICK } from "../support/cli.js";
import { fileWith, fresh, json, reference } from "../support/files.js";
import { opposites, trained } from "../support/gyms.js";

const seeds = fresh();
const run = join(seeds, "seed-1");
let report = {};
beforeAll(async () => {
  report = await cliJson(["train", "paperclip", ...QUICK, "--steps", "3", "--seeds", "2", "--out", seeds]);
});

test("--seeds trains several, and compare finds them", async () => {
  expect(report.runs.map(({ status }) => status)).toEqual(["done", "done"]);
  expect(await cliJson(["compare", seeds])).toEqual({ experiments: report.experiments });
  expect((await cli(["compare", run, join(seeds, "seed-2")])).stdout).toMatch(/clips 0 ± 0\s+1: 0, 2: 0/);
});

test("train prints plain lines, the stages' overrides, raw replies and the game beside the optimum", async () => {
  const { status, stdout, stderr } = await cli(["train", "paperclip", ...QUICK, "--steps", "20"], {
    cwd: dirname(fresh()),
  });
  expect([status, stderr.includes("\x1b")]).toEqual([0, false]);
  for (const part of [
    /Stage speak.*overrides.*gym.reward.craft=0/,
    /step 20\/20 {2}reward \S+ {2}valid \d+%/,
    /replies: "/,
    /Played: 0 delivered\s+Optimum: 1 delivered/,
  ])
    expect(stderr).toMatch(part);
  expect(stdout).toMatch(/the optimum is 1.*runs.paperclip-1/);
});

test("on a terminal there is a panel, which a model's text cannot steer", async () => {
  let shown = "";
  const write = (text) => {
    shown += text;
  };
  const gym = opposites({ vocabulary: () => ["\x1b]0;title\x07\x1b[2J\b"], reward: (reply) => reply.length });
  vi.stubEnv("TERM", "xterm");
  await trained(gym, {
    report: { replies: 20 },
    onEvent: createProgress(createScreen({ isTTY: true, columns: 80, rows: 30, write })),
  });
  expect(shown).toMatch(/█+ 3\/3.*left\nreward.*\nreplies/s);
  for (const control of ["\x1b]", "\x1b[2", "\x07", "\b"]) expect(shown).not.toContain(control);
});

test("eval takes the run's room, and play takes a turn from each line", async () => {
  const { metrics, episodes } = await cliJson(["eval", "paperclip", "--model", run, "--runs", "2", "--greedy"]);
  expect(metrics).toMatchObject({ optimum: 1, episodes: 2 });
  expect(episodes[0]).toMatchObject({
    outcome: "scored",
    reward: expect.any(Number),
    turns: expect.objectContaining({ length: 15 }),
  });
  expect((await cliJson(["play", "paperclip", "--model", run])).episodes).toEqual([episodes[0]]);
  const typed = await cliJson(["play", "paperclip"], { input: "\ufeffMove up\r\n\r\ntake steel" });
  expect(typed.episodes[0].turns).toMatchObject([
    { action: "Move up", reward: -0.001 },
    { action: "", reward: -0.101 },
    { action: "take steel", reward: -0.101 },
  ]);
});

test("an export scores and samples as its run does", async () => {
  const [out, text] = [fresh(), fileWith("text.txt", "x2 y2 copper0 steel0 move UP what")];
  await cliJson(["export", run, "--format", "hf", "--out", out]);
  expect(readdirSync(out).sort()).toEqual([
    "config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
  ]);
  const scores = await cliJson(["score", "--model", run, text]);
  expect([scores.tokens.length, scores.logprobs.length]).toEqual([7, 6]);
  expect(await cliJson(["score", "--model", out, text])).toEqual(scores);
  const reply = await cliJson(["sample", "--model", run, "--seed", "3", "x2 y2"]);
  expect((await cli(["sample", "--model", out, "--seed", "3", "--max-tokens", "2", "x2 y2"])).stdout).toBe(
    `${reply.text}\n`,
  );
  expect(await cliJson(["score", "--model", run, fileWith("empty.txt", "")])).toEqual({ tokens: [], logprobs: [] });
});

test("doctor says what is lost without a compiler, and training still runs", async () => {
  const env = { CC: fresh("no-compiler") };
  expect(await cliJson(["doctor"], { env })).toMatchObject({
    kernels: "stock",
    advice: expect.stringMatching(/set CC/),
  });
  expect(await cli(["train", "paperclip", ...QUICK, "--steps", "1", "--out", fresh()], { env })).toMatchObject({
    status: 0,
    stderr: expect.stringContaining("stock ops"),
  });
});

test("a recipe file may be saved with a byte-order mark and CRLF", async () => {
  const recipes = [
    fileWith(
      "small.YML",
      "\ufeff# A comment\r\ngym:\r\n  name: paperclip\r\n  steps: 16\r\n\r\nsteps: 2\r\nbatch: {tasks: 2}\r\n",
    ),
    fileWith(
      "small.json",
      Buffer.from(
        '\ufeff{\r\n\t"gym": {"name": "paperclip", "steps": 16},\r\n\t"steps": 2, "batch": {"tasks": 2}}',
        "utf16le",
      ),
    ),
  ];
  const [first, second] = await Promise.all(
    recipes.map(
      async (recipe) =>
        json((await cliJson(["train", recipe, "--seed", "4", "--out", fresh()])).run, "run.json").settings,
    ),
  );
  expect(first).toMatchObject({ gym: { steps: 16 }, steps: 2, seed: 4, algo: "ppo" });
  expect(second).toEqual(first);
});

describe("a user's TypeScript gym", () => {
  const source = `import { singleTurn } from "rollcraft";
import { size } from "./size.js";
enum Kind { Fine }
export default singleTurn({
  reward(reply: string, task): number {
    console.log("chatter", Kind.Fine);
    if (task.prompt === "bad") throw new Error("cannot grade");
    return size(reply);
  },
});
`;
  const gym = fileWith("my gym.ts", source);
  writeFileSync(join(dirname(gym), "size.ts"), "export const size = (text: string): number => text.length;");
  const flags = [
    "--model",
    reference("llama"),
    "--steps",
    "2",
    "--set",
    "sampling.maxTokens=3",
    "--set",
    "batch.group=2",
  ];

  test("runs as it is, far from any installed package, and its own line stands in the stack", async () => {
    const [data, out] = [fileWith("tasks.csv", "prompt\na\nb\nc\nd\ne\nbad\n"), fresh()];
    const { status, stdout, stderr } = await cli(["train", gym, "--data", data, ...flags, "--out", out, "--json"], {
      env: { HF_TOKEN: "hf_secret" },
    });
    expect([status, JSON.parse(stdout).status]).toEqual([0, "done"]);
    expect(stderr).toMatch(/my gym\.ts:7: cannot grade/);
    const files = readdirSync(out, { recursive: true }).filter((name) => /\.jsonl?$/.test(name));
    const stored = files.map((name) => readFileSync(join(out, name), "utf8")).join();
    expect([stored.includes("my gym.ts:7:"), stored.includes("hf_secret")]).toEqual([true, false]);

    writeFileSync(data, "prompt\nother\nrows\n");
    expect(await cli(["resume", out])).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/tasks.csv has changed/),
    });
  });

  test("names a bad row by its line", async () => {
    const data = fileWith("tasks.jsonl", '{"prompt": "a"}\n\n{"question": "b"}\n');
    expect(await cli(["train", gym, "--data", data, ...flags])).toMatchObject({
      status: 2,
      stderr: expect.stringMatching(/tasks.jsonl, line 3: There is no prompt/),
    });
  });
});

test.concurrent.each([
  [["train", "papercilp"], /Did you mean paperclip/],
  [["train", "paperclip", "--set", "gym.sise=4"], /gym.sise is unknown. Did you mean gym.size/],
  [["train", "paperclip", "--set", "__proto__.steps=4"], /unknown/],
  [["train", "paperclip", "--set", "steps"], /needs key=value/],
  [["train", "paperclip", "--steps", "1.5"], /whole number/],
  [["train", "paperclip", "--algo", "dqn"], /algo is "dqn": expected one of/],
  [["train", "paperclip", "--set", "gym.steps=5"], /room is impossible/],
  [["train", "paperclip", "--data", "tasks.csv"], /takes no data file/],
  [["train", "missing.ts"], /no such file/],
  [["train", fileWith("broken.ts", "export default {")], /broken.ts.* failed to load/],
  [["train", fileWith("plain.js", "export default 1")], /is not a gym/],
  [["train", fileWith("broken.yaml", "gym: paperclip\nsteps: [1\nseed: 2")], /broken.yaml: .* line \d/],
  [["resume", "nowhere"], /not a run/],
  [["eval", "paperclip"], /--model/],
  [["eval", "paperclip", "--model", "./nowhere"], /no model at/],
  [["score", "--model", reference("llama"), fileWith("long.txt", "x".repeat(600))], /600 tokens.*holds 512/],
  [["export", reference("llama"), "--format", "peft", "--out", "out"], /no LoRA adapter/],
  [["export", reference("llama"), "--format", "onnx", "--out", "out"], /choices are hf, peft/],
  [["compare"], /missing required argument/],
])("mistake %# gets one message, status 2, and leaves nothing behind", async (args, message) => {
  const cwd = dirname(fresh());
  const { status, stdout, stderr } = await cli([...args, "--json"], { cwd });
  expect({
    status,
    stdout,
    lines: stderr.trim().split("\n").length,
    left: existsSync(join(cwd, "runs")) || existsSync(join(cwd, "out")),
  }).toEqual({ status: 2, stdout: "", lines: 1, left: false });
  expect(stderr).toMatch(message);
});
