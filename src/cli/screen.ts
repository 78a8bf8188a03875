/** Standard error, as lines that stay and, on a terminal, a panel below them that is drawn again and again. */
import { printable } from "./output.js";

export interface Screen {
  readonly live: boolean;
  readonly width: number;
  log(text: string): void;
  /** Replaces the panel. Without a terminal it does nothing. */
  show(lines: readonly string[]): void;
  /** Leaves the panel where it is. */
  keep(): void;
}

export function createScreen(stream: NodeJS.WriteStream = process.stderr): Screen {
  const live = stream.isTTY === true && process.env.TERM !== "dumb";
  let panel: readonly string[] = [];
  const erase = () => (panel.length > 0 ? `\x1b[${panel.length}F\x1b[J` : "");
  // With wrapping off, a line of wide characters still takes one row, and so can be erased.
  const draw = () => (panel.length > 0 ? `\x1b[?7l${panel.join("\n")}\n\x1b[?7h` : "");
  return {
    live,
    get width() {
      return stream.columns || 80;
    },
    log(text) {
      stream.write(`${erase()}${printable(text)}\n${draw()}`);
    },
    show(lines) {
      if (!live) return;
      const before = erase();
      panel = lines.slice(0, (stream.rows || 24) - 1).map(printable);
      stream.write(before + draw());
    },
    keep() {
      panel = [];
    },
  };
}
