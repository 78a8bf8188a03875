/** Faults of a hub, injected by a server on loopback. test/real has the real one. */
import { createHash } from "node:crypto";
import { cpSync, existsSync, readdirSync, readFileSync, truncateSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { testEngine } from "../support/engine.js";
import { fresh, json, reference } from "../support/files.js";
import { expectClose } from "../support/numeric.js";

const COMMIT = "a".repeat(40);
const SHARD = "model-00001-of-00002.safetensors";
const { rows, logprobs } = json(reference("llama3", "expected.json"));
afterEach(() => vi.unstubAllEnvs());

async function listen(handler) {
  const server = createServer(handler);
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const close = () => server.close().closeAllConnections();
  onTestFinished(close);
  return { url: `http://127.0.0.1:${server.address().port}`, close };
}

/** Like the real hub, it sends weights through a redirect to another origin. `fault` may take over their response. */
async function startHub({ folder = reference("llama3"), fault = () => false, token } = {}) {
  const requests = [];
  const note = ({ method, url, headers }, at) => requests.push({ at, method, name: url.split("/").at(-1), ...headers });
  const storage = await listen((request, response) => {
    note(request, "storage");
    const from = Number(/bytes=(\d+)-/.exec(request.headers.range ?? "")?.[1] ?? 0);
    const bytes = readFileSync(join(folder, request.url)).subarray(from);
    response.writeHead(from ? 206 : 200, { "content-length": bytes.length });
    if (!(request.url.endsWith(SHARD) && fault(response, bytes))) response.end(bytes);
  });
  const hub = await listen((request, response) => {
    note(request, "hub");
    const name = request.url.split("/").at(-1);
    if (!request.url.startsWith("/us/small/") || (token && request.headers.authorization !== `Bearer ${token}`)) {
      return response.writeHead(401).end();
    }
    response.setHeader("x-repo-commit", COMMIT);
    if (!existsSync(join(folder, name))) return response.writeHead(404).end();
    const bytes = readFileSync(join(folder, name));
    if (!name.endsWith(".safetensors")) {
      return response
        .writeHead(200, {
          etag: `"${createHash("sha1").update(`blob ${bytes.length}\0`).update(bytes).digest("hex")}"`,
          "content-length": bytes.length,
        })
        .end(bytes);
    }
    response
      .writeHead(302, {
        location: `${storage.url}/${name}`,
        "x-linked-etag": `"${createHash("sha256").update(bytes).digest("hex")}"`,
        "x-linked-size": bytes.length,
      })
      .end();
  });
  const home = fresh();
  const env = {
    HF_ENDPOINT: hub.url,
    HF_HOME: home,
    HF_HUB_CACHE: "",
    HUGGINGFACE_HUB_CACHE: "",
    HF_HUB_OFFLINE: "",
    HF_TOKEN: "",
    HF_TOKEN_PATH: "",
    HF_HUB_DOWNLOAD_TIMEOUT: "1",
  };
  for (const [name, value] of Object.entries(env)) vi.stubEnv(name, value);
  return { requests, close: hub.close, cache: join(home, "hub/models--us--small") };
}

async function expectToLoad(options) {
  const weights = await (await testEngine(options)).open("us/small");
  expectClose(await weights.score(rows), logprobs, 1e-5);
  return weights;
}
const open = async (id) => (await testEngine()).open(id);

test("a model goes into the standard cache, with progress, and then needs no hub", async () => {
  const { requests, close, cache } = await startHub();
  const progress = [];
  expect((await expectToLoad({ onDownload: (event) => progress.push(event) })).source).toBe(`us/small@${COMMIT}`);
  expect(progress.filter(({ file, bytes, total }) => file === SHARD && bytes === total).length).toBe(1);
  expect([readFileSync(join(cache, "refs/main"), "utf8"), existsSync(join(cache, "snapshots", COMMIT, SHARD))]).toEqual(
    [COMMIT, true],
  );

  requests.length = 0;
  await expectToLoad();
  expect(requests.map(({ method }) => method)).toEqual(["HEAD"]);
  vi.stubEnv("HF_HUB_OFFLINE", "1");
  await expectToLoad();
  await expect(open("us/other")).rejects.toThrow(/not in the cache.*HF_HUB_OFFLINE/);
  expect(requests.length).toBe(1);
  vi.stubEnv("HF_HUB_OFFLINE", "0");
  close();
  await expectToLoad();
  await expect(open("us/other")).rejects.toThrow(/cannot be reached/);
});

test("the token goes to the hub, and not to where it redirects", async () => {
  const { requests } = await startHub({ token: "hf_secret" });
  await expect(open("us/small")).rejects.toThrow(/refused it \(401\).*HF_TOKEN/);
  vi.stubEnv("HF_TOKEN", "hf_secret\n");
  await expectToLoad();
  expect(requests.filter(({ at }) => at === "storage").map(({ authorization }) => authorization)).toEqual([
    undefined,
    undefined,
  ]);
});

test.each([
  [
    "breaks off",
    (response, bytes) => response.write(bytes.subarray(0, 1000), () => setTimeout(() => response.destroy(), 50)),
    "bytes=1000-",
  ],
  ["stalls", (response, bytes) => response.write(bytes.subarray(0, 1000)), "bytes=1000-"],
  ["is corrupt", (response, bytes) => response.end(Buffer.from(bytes).fill(7, 2000, 2100)), undefined],
])("a download that %s is made good", async (_, injure, range) => {
  let faults = 0;
  const { requests, cache } = await startHub({
    fault: (response, bytes) => faults++ === 0 && [injure(response, bytes)],
  });
  await expectToLoad();
  expect(requests.filter(({ at, name }) => at === "storage" && name === SHARD).map((request) => request.range)).toEqual(
    [undefined, range],
  );
  expect(readdirSync(join(cache, "blobs")).filter((name) => name.endsWith("incomplete"))).toEqual([]);
});

test("a download that keeps failing says so, and leaves nothing that looks whole", async () => {
  let broken = true;
  const { cache } = await startHub({ fault: (response) => broken && response.destroy() });
  await expect(open("us/small")).rejects.toThrow(/Could not download model-00001.*Run the command again/);
  expect(existsSync(join(cache, "snapshots", COMMIT, SHARD))).toBe(false);
  broken = false;
  await expectToLoad();
});

function changed(config) {
  const folder = fresh();
  cpSync(reference("llama3"), folder, { recursive: true });
  writeFileSync(join(folder, "config.json"), JSON.stringify({ ...json(folder, "config.json"), ...config }));
  return folder;
}

test.each([
  [
    { model_type: "gpt2", architectures: ["GPT2LMHeadModel"] },
    /architecture GPT2LMHeadModel \(model type gpt2\), which is not supported/,
  ],
  [{ architectures: ["LlamaForSequenceClassification"] }, /LlamaForSequenceClassification/],
  [{ rope_scaling: { rope_type: "yarn", factor: 4 } }, /yarn RoPE scaling/],
  [{ quantization_config: { bits: 4 } }, /quantised/],
  [{ use_sliding_window: true }, /sliding-window/],
  [{ hidden_size: 2 ** 20, intermediate_size: 2 ** 20 }, /Not enough memory for the weights/],
])("%j is refused before any weights are fetched", async (config, message) => {
  const { requests } = await startHub({ folder: changed(config) });
  await expect(open("us/small")).rejects.toThrow(message);
  expect(requests.filter(({ name }) => name.includes("safetensors"))).toEqual([]);
});

test("the older spelling of RoPE scaling means the same", async () => {
  const { rope_theta, ...rope_scaling } = json(reference("llama3", "config.json")).rope_parameters;
  expectClose(
    await (await open(changed({ rope_parameters: undefined, rope_theta, rope_scaling }))).score(rows),
    logprobs,
    1e-5,
  );
});

test("weights that do not fit their folder are refused", async () => {
  await expect(open(changed({ intermediate_size: 20 }))).rejects.toThrow(
    /has the shape \[19,12\] instead of \[20,12\]/,
  );
  await expect(open(changed({ num_hidden_layers: 1 }))).rejects.toThrow(/model.layers.1.* has no place/);
  await expect(open(changed({ tie_word_embeddings: false }))).rejects.toThrow(/lacks the tensor lm_head.weight/);
  const cut = changed({});
  truncateSync(join(cut, SHARD), 3000);
  await expect(open(cut)).rejects.toThrow(/is damaged: it ends too soon/);
});
