/** A game on the grid, beside the optimal one. */
import { range } from "../../common/numbers.js";
import type { Turn } from "../../episode/episode.js";
import type { Options } from "./options.js";
import { apply, opening, parseCommand, type Scene } from "./room.js";
import { solve } from "./solver.js";

const LEGEND = "@ the player   B box   W workbench   H warehouse";

function panel(title: string, scene: Scene, said: string, room: Options): string[] {
  const marks = Object.entries({ B: room.box, W: room.workbench, H: room.warehouse });
  const cell = (x: number, y: number) => {
    const mark = marks.find(([, at]) => at[0] === x && at[1] === y)?.[0];
    return scene.x === x && scene.y === y ? `@${mark ?? " "}` : `${mark ?? "·"} `;
  };
  return [
    `${title}: ${scene.delivered} delivered`,
    ...range(room.size).map(
      (y) =>
        ` ${range(room.size)
          .map((x) => cell(x, y))
          .join(" ")}`,
    ),
    `copper ${scene.copper}  steel ${scene.steel}  clips ${scene.clips}`,
    said.replace(/\s+/g, " ").slice(0, 44),
  ];
}

function replay(title: string, replies: readonly string[], room: Options): string[][] {
  const scene = opening(room);
  const first = panel(title, scene, "", room);
  const rest = replies.map((reply, i) => {
    const { kind, result } = apply(scene, parseCommand(reply), room);
    return panel(
      title,
      scene,
      `${i + 1}. ${reply}${kind === "refused" || kind === "invalid" ? ` (${result})` : ""}`,
      room,
    );
  });
  return [first, ...rest];
}

export function frames({ turns }: { turns: readonly Turn[] }, room: Options): string[] {
  const best = replay("Optimum", solve(room).commands, room);
  const width = Math.max(46, 3 * room.size + 4);
  return replay(
    "Played",
    turns.map(({ reply }) => reply),
    room,
  ).map((left, i) => {
    const right = best[Math.min(i, best.length - 1)];
    return [...left.map((line, row) => (line.padEnd(width) + right[row]).trimEnd()), LEGEND].join("\n");
  });
}
