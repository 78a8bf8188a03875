/** A failure with a message that names its cause and cure. The command line prints it without a stack trace. */
export class RollcraftError extends Error {
  override name = "RollcraftError";
}

/** The caller's mistake: a bad setting, file or argument. The command line exits with status 2. */
export class InputError extends RollcraftError {
  override name = "InputError";
}

/** Work refused, before any of it ran, because it needs more memory than is allowed. */
export class MemoryError extends RollcraftError {
  override name = "MemoryError";
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The `code` of a system error, such as `ENOENT`. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null)?.code;
  return typeof code === "string" ? code : undefined;
}
