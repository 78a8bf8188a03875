/** Files of a model on the Hugging Face hub, kept in the cache that `transformers` uses too. */
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { InputError, RollcraftError } from "../common/errors.js";
import { rename, writing } from "../common/files.js";
import { networkProblem } from "../common/network.js";
import { type DownloadOptions, download, type Remote } from "./download.js";

export interface Snapshot {
  folder: string;
  commit: string;
  /**
   * Brings a file into the folder. False means that the model has none of that name. `needed` names the file in the
   * error when neither the hub nor the cache can tell.
   */
  fetch(name: string, needed?: string): Promise<boolean>;
}

const COMMIT = /^[0-9a-f]{40}$/;

function environment(): { endpoint: string; cache: string; offline: boolean; headers: Record<string, string> } {
  const { env } = process;
  const expand = (path: string) => path.replace(/^~(?=$|[\\/])/, homedir());
  const home = expand(env.HF_HOME || join(env.XDG_CACHE_HOME || join(homedir(), ".cache"), "huggingface"));
  const tokenFile = expand(env.HF_TOKEN_PATH || join(home, "token"));
  const token = (env.HF_TOKEN || (existsSync(tokenFile) ? readFileSync(tokenFile, "utf8") : "")).trim();
  // fetch would repeat a malformed header in its error.
  if (/[^\x21-\x7e]/.test(token)) {
    throw new InputError("The Hugging Face token has a character that no token has. Check HF_TOKEN.");
  }
  return {
    endpoint: (env.HF_ENDPOINT || "https://huggingface.co").replace(/\/+$/, ""),
    cache: expand(env.HF_HUB_CACHE || env.HUGGINGFACE_HUB_CACHE || join(home, "hub")),
    offline: /^(1|on|yes|true)$/i.test(env.HF_HUB_OFFLINE ?? ""),
    headers: { "accept-encoding": "identity", ...(token && { authorization: `Bearer ${token}` }) },
  };
}

/** The hub describes a large file in the redirect to where it is stored, so only its own redirects are followed. */
async function head(url: string, headers: Record<string, string>, signal?: AbortSignal, hops = 5): Promise<Response> {
  const timeout = AbortSignal.timeout(1000 * Math.min(Number(process.env.HF_HUB_ETAG_TIMEOUT) || 10, 3600));
  const response = await fetch(url, {
    method: "HEAD",
    headers,
    redirect: "manual",
    signal: AbortSignal.any(signal ? [signal, timeout] : [timeout]),
  });
  if (response.status >= 500 || response.status === 429) throw new Error(`it answered ${response.status}`);
  const location = response.headers.get("location");
  const next = location && !response.headers.has("x-linked-etag") ? new URL(location, url) : undefined;
  return next?.origin === new URL(url).origin && hops > 0 ? head(next.href, headers, signal, hops - 1) : response;
}

function notHub(header: string): RollcraftError {
  return new RollcraftError(
    `The server sent no usable ${header} header. Check that HF_ENDPOINT is a Hugging Face hub.`,
  );
}

function put(file: string, text: string): void {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, text);
}

function link(blob: string, etag: string, file: string): void {
  mkdirSync(dirname(file), { recursive: true });
  rmSync(file, { force: true });
  try {
    symlinkSync(join("..", "..", "blobs", etag), file);
  } catch {
    // Windows often allows no links. The cache then holds the file in the snapshot itself.
    if (!existsSync(file)) rename(blob, file);
  }
}

export async function openSnapshot(id: string, revision: string, options: DownloadOptions): Promise<Snapshot> {
  const { endpoint, cache, offline, headers } = environment();
  const repository = join(cache, `models--${id.replace("/", "--")}`);
  const urlOf = (at: string, name: string) =>
    `${endpoint}/${id}/resolve/${encodeURIComponent(at)}/${encodeURIComponent(name)}`;
  /** Why the cache alone must do. */
  let cut = offline ? "HF_HUB_OFFLINE is set" : undefined;

  async function ask(at: string, name: string, attempt = 1): Promise<Response | undefined> {
    if (cut) return undefined;
    try {
      return await head(urlOf(at, name), headers, options.signal);
    } catch (error) {
      options.signal?.throwIfAborted();
      if (attempt < 2) return sleep(300).then(() => ask(at, name, attempt + 1));
      cut = `${URL.canParse(endpoint) ? new URL(endpoint).host : "HF_ENDPOINT"} cannot be reached (${networkProblem(error)})`;
      return undefined;
    }
  }
  const refused = (status: number) =>
    new InputError(
      `${id} is no folder here, and the hub refused it (${status}). Check the name. For a private or gated model, set HF_TOKEN.`,
    );
  const notCached = (what: string) =>
    new (offline ? InputError : RollcraftError)(`${what} is not in the cache at ${cache}, and ${cut}.`);

  async function findCommit(): Promise<string> {
    if (COMMIT.test(revision)) return revision;
    const reference = join(repository, "refs", revision);
    const response = await ask(revision, "config.json");
    const commit = response?.headers.get("x-repo-commit") ?? "";
    if (COMMIT.test(commit)) {
      if (!existsSync(reference) || readFileSync(reference, "utf8") !== commit) {
        writing(reference, () => put(reference, commit));
      }
      return commit;
    }
    const known = existsSync(reference) ? readFileSync(reference, "utf8").trim() : "";
    if (COMMIT.test(known)) return known;
    if (response?.ok) throw notHub("x-repo-commit");
    throw response ? refused(response.status) : notCached(id);
  }

  const commit = await findCommit();
  const folder = join(repository, "snapshots", commit);
  return {
    folder,
    commit,
    async fetch(name, needed) {
      const [file, absent] = [join(folder, name), join(repository, ".no_exist", commit, name)];
      if (existsSync(file) || existsSync(absent)) return existsSync(file);
      const response = await ask(commit, name);
      if (!response) {
        // Other clients keep no record of most files that a model lacks. Weights come last, so where they are, an
        // optional file is taken to be absent. Before that, it could be one that names an end token.
        const hasWeights = existsSync(folder) && readdirSync(folder).some((one) => one.endsWith(".safetensors"));
        if (needed || !hasWeights) throw notCached(needed ?? id);
        return false;
      }
      if (response.status === 404) {
        if (response.headers.get("x-repo-commit") === commit) writing(absent, () => put(absent, ""));
        return false;
      }
      if (response.status >= 400) throw refused(response.status);
      const header = (key: string) => response.headers.get(`x-linked-${key}`);
      const etag = (header("etag") ?? response.headers.get("etag") ?? "").replace(/^W\/|"/g, "");
      if (!/^[\w-]+$/.test(etag)) throw notHub("ETag");
      const size = Number(header("size") ?? (response.ok ? response.headers.get("content-length") : 0)) || undefined;
      const remote: Remote = { name, url: urlOf(commit, name), headers, etag, size };
      const blob = join(repository, "blobs", etag);
      if (!existsSync(blob)) await download(remote, blob, options);
      writing(file, () => link(blob, etag, file));
      return true;
    },
  };
}
