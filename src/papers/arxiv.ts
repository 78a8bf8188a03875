/** Sources from arXiv, fetched one at a time with a pause between, and kept on disk. */
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { cacheFolder } from "../common/cache.js";
import { InputError, RollcraftError } from "../common/errors.js";
import { rename, writing } from "../common/files.js";
import { networkProblem, retryAfter } from "../common/network.js";
import { createQueue } from "../common/queue.js";
import { VERSION } from "../common/version.js";
import { archiveFiles, MAX_ARCHIVE_BYTES, tooLarge } from "./archive.js";
import { type PaperFiles, readBytes } from "./files.js";

const ID =
  /^(?:arxiv:|(?:https?:\/\/)?(?:www\.|export\.)?arxiv\.org\/(?:abs|pdf|html|src|e-print)\/)?(\d{4}\.\d{4,5}|[a-z-]+(?:\.[a-z]{2})?\/\d{7})(v\d+)?(?:\.pdf)?\/?(?:[?#].*)?$/i;
const PAUSE_MS = 3000;
const ATTEMPTS = 4;
const MAX_WAIT_MS = 120_000;
const TIMEOUT_MS = 300_000;

const queue = createQueue();
let earliest = 0;

/** From an id or a URL of arXiv. */
export function arxivId(text: string): string | undefined {
  const [, id, version = ""] = ID.exec(text.trim()) ?? [];
  return id && id + version;
}

async function readBody(response: Response, name: string): Promise<Buffer> {
  const pieces: Uint8Array[] = [];
  let size = 0;
  for await (const piece of response.body ?? []) {
    size += piece.length;
    if (size > MAX_ARCHIVE_BYTES) throw tooLarge(name);
    pieces.push(piece);
  }
  return Buffer.concat(pieces);
}

async function fetchSource(id: string): Promise<Buffer> {
  const server = (process.env.ROLLCRAFT_ARXIV_URL || "https://export.arxiv.org").replace(/\/+$/, "");
  for (let attempt = 1; ; attempt++) {
    await sleep(Math.max(0, earliest - Date.now()));
    let pause = PAUSE_MS;
    try {
      const response = await fetch(`${server}/e-print/${id}`, {
        headers: { "user-agent": `rollcraft/${VERSION}` },
        signal: AbortSignal.timeout(TIMEOUT_MS),
      });
      if (response.ok && !response.headers.get("content-type")?.includes("html")) return await readBody(response, id);
      await response.body?.cancel();
      if (response.status === 404) throw new InputError(`arXiv has no source for ${id}. Check the id.`);
      if (response.status < 500 && response.status !== 429)
        throw new RollcraftError(
          `arXiv did not give the source of ${id} (status ${response.status}). Download it by hand.`,
        );
      pause = Math.max(pause, retryAfter(response) ?? 0);
      throw new Error(`it answered ${response.status}`);
    } catch (error) {
      if (error instanceof RollcraftError) throw error;
      if (attempt === ATTEMPTS || pause > MAX_WAIT_MS)
        throw new RollcraftError(`Could not fetch ${id} from arXiv: ${networkProblem(error)}. Try again later.`);
    } finally {
      earliest = Date.now() + Math.min(pause, MAX_WAIT_MS);
    }
  }
}

export function arxivFiles(id: string): Promise<PaperFiles> {
  const file = join(cacheFolder(), "arxiv", id.replace("/", "_"));
  return queue(async () => {
    if (existsSync(file)) return archiveFiles(readBytes(file), id);
    const bytes = await fetchSource(id);
    // Only what could be opened is kept.
    const files = archiveFiles(bytes, id);
    writing(file, () => {
      mkdirSync(dirname(file), { recursive: true });
      writeFileSync(`${file}.${process.pid}`, bytes);
      rename(`${file}.${process.pid}`, file);
    });
    return files;
  });
}
