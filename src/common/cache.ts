import { accessSync, constants, mkdirSync, mkdtempSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";

/** For what can be made or fetched again. Where the user's own cannot be written, it is a temporary one. */
export function cacheFolder(): string {
  const { ROLLCRAFT_CACHE, XDG_CACHE_HOME, LOCALAPPDATA } = process.env;
  try {
    const folder = ROLLCRAFT_CACHE || join(XDG_CACHE_HOME || LOCALAPPDATA || join(homedir(), ".cache"), "rollcraft");
    mkdirSync(folder, { recursive: true });
    accessSync(folder, constants.W_OK);
    return folder;
  } catch {
    return mkdtempSync(join(tmpdir(), "rollcraft-"));
  }
}
