/** Downloads one file: it goes on where a broken attempt stopped, and only a checked file gets its final name. */
import { appendFileSync, existsSync, mkdirSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { RollcraftError } from "../common/errors.js";
import { hashFile, rename, writing } from "../common/files.js";
import { networkProblem } from "../common/network.js";
import { isRunning } from "../common/process.js";

export interface DownloadProgress {
  file: string;
  bytes: number;
  total: number | undefined;
}

export interface DownloadOptions {
  signal?: AbortSignal;
  onDownload?(progress: DownloadProgress): void;
}

export interface Remote {
  name: string;
  url: string;
  headers: Record<string, string>;
  /** The hub's ETag: a SHA-256 for large files, and Git's blob hash for the others. */
  etag: string;
  size: number | undefined;
}

/** Attempts in a row that may bring no new bytes. */
const ATTEMPTS = 4;

/** Each process writes a partial file of its own, and takes over one that a dead process left. */
function claimPartial(target: string): string {
  const own = `${target}.rollcraft-${process.pid}.incomplete`;
  mkdirSync(dirname(target), { recursive: true });
  for (const name of readdirSync(dirname(target))) {
    const [, blob, pid] = /^(.*)\.rollcraft-(\d+)\.incomplete$/.exec(name) ?? [];
    if (blob === basename(target) && !isRunning(Number(pid)) && !existsSync(own)) {
      rename(join(dirname(target), name), own);
    }
  }
  appendFileSync(own, "");
  return own;
}

function isWhole(file: string, { etag, size }: Remote): boolean {
  const { size: actual } = statSync(file);
  if (/^[0-9a-f]{64}$/.test(etag)) return hashFile(file) === etag;
  if (/^[0-9a-f]{40}$/.test(etag)) return hashFile(file, "sha1", `blob ${actual}\0`) === etag;
  return size === undefined || actual === size;
}

async function fetchRest(remote: Remote, partial: string, { signal, onDownload }: DownloadOptions): Promise<void> {
  let bytes = statSync(partial).size;
  if (bytes > 0 && bytes >= (remote.size ?? Number.POSITIVE_INFINITY)) return;
  const stalled = new AbortController();
  const seconds = Math.min(Number(process.env.HF_HUB_DOWNLOAD_TIMEOUT) || 30, 3600);
  const timer = setTimeout(() => stalled.abort(new Error(`no data came for ${seconds} s`)), 1000 * seconds);
  try {
    // fetch drops the token when a redirect leaves the hub's origin.
    const response = await fetch(remote.url, {
      headers: { ...remote.headers, ...(bytes > 0 && { range: `bytes=${bytes}-` }) },
      signal: AbortSignal.any(signal ? [signal, stalled.signal] : [stalled.signal]),
    });
    if (response.status === 200 || response.status === 416) {
      writeFileSync(partial, "");
      bytes = 0;
    }
    if (!response.ok || !response.body) throw new Error(`the server answered ${response.status}`);
    for await (const piece of response.body) {
      timer.refresh();
      writing(partial, () => appendFileSync(partial, piece));
      bytes += piece.length;
      onDownload?.({ file: remote.name, bytes, total: remote.size });
    }
    if (bytes < (remote.size ?? 0)) throw new Error("the connection closed early");
  } finally {
    clearTimeout(timer);
  }
}

export async function download(remote: Remote, target: string, options: DownloadOptions): Promise<void> {
  const partial = writing(target, () => claimPartial(target));
  for (let failures = 0, furthest = 0; ; ) {
    try {
      await fetchRest(remote, partial, options);
      if (isWhole(partial, remote)) return writing(target, () => rename(partial, target));
      writeFileSync(partial, "");
      throw new Error("what arrived does not match its checksum");
    } catch (error) {
      options.signal?.throwIfAborted();
      if (error instanceof RollcraftError) throw error;
      const { size } = statSync(partial);
      if (size <= furthest) failures++;
      furthest = Math.max(furthest, size);
      if (failures === ATTEMPTS) {
        if (size === 0) rmSync(partial);
        throw new RollcraftError(
          `Could not download ${remote.name}: ${networkProblem(error)}. Run the command again; it goes on from where it stopped.`,
        );
      }
      await sleep(100 * 3 ** failures, undefined, { signal: options.signal });
    }
  }
}
