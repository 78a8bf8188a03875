/** The rules of the room. */
import type { Options } from "./options.js";

export const COMMANDS = [
  "move up",
  "move down",
  "move left",
  "move right",
  "take copper",
  "take steel",
  "craft paperclip",
  "deposit paperclip",
] as const;
export type Command = (typeof COMMANDS)[number];
export type Position = readonly [number, number];

export interface Scene {
  x: number;
  y: number;
  copper: number;
  steel: number;
  clips: number;
  delivered: number;
  /** Turns. */
  left: number;
}

export interface Effect {
  kind: "move" | "take" | "craft" | "deposit" | "refused" | "invalid";
  /** What happened, or why not. */
  result: string;
}

const MOVES: Partial<Record<Command, Position>> = {
  "move up": [0, -1],
  "move down": [0, 1],
  "move left": [-1, 0],
  "move right": [1, 0],
};

export const EFFECTS = {
  moved: { kind: "move", result: "moved" },
  took: { kind: "take", result: "taken" },
  crafted: { kind: "craft", result: "crafted" },
  deposited: { kind: "deposit", result: "delivered" },
  wall: { kind: "refused", result: "a wall is in the way" },
  noBox: { kind: "refused", result: "not at the box" },
  noWorkbench: { kind: "refused", result: "not at the workbench" },
  noWarehouse: { kind: "refused", result: "not at the warehouse" },
  noMaterials: { kind: "refused", result: "needs copper and steel" },
  noClip: { kind: "refused", result: "no paperclip in hand" },
  unknown: { kind: "invalid", result: "not a command" },
  repeated: { kind: "invalid", result: "a repeated command" },
} as const satisfies Record<string, Effect>;

export function opening({ start: [x, y], steps }: Options): Scene {
  return { x, y, copper: 0, steel: 0, clips: 0, delivered: 0, left: steps };
}

/** In lower case, and empty where there is none. Quotes around a word and a stop after it do not count. */
export function firstWords(reply: string): [string, string] {
  const [first = "", second = ""] = reply
    .trim()
    .split(/\s+/, 2)
    .map((word) => word.toLowerCase().replace(/^["'`*]{1,3}|["'`*.!]{1,4}$/g, ""));
  return [first, second];
}

export function parseCommand(reply: string): Command | undefined {
  const text = firstWords(reply).join(" ");
  return COMMANDS.find((command) => command === text);
}

/** On the place, or one step from it. */
export function isAt({ x, y }: { x: number; y: number }, place: Position): boolean {
  return Math.abs(x - place[0]) + Math.abs(y - place[1]) <= 1;
}

/** Takes one turn, changing `scene`. */
export function apply(scene: Scene, command: Command | undefined, room: Options): Effect {
  scene.left--;
  if (!command) return EFFECTS.unknown;
  const move = MOVES[command];
  if (move) {
    const [x, y] = [scene.x + move[0], scene.y + move[1]];
    if (Math.min(x, y) < 0 || Math.max(x, y) >= room.size) return EFFECTS.wall;
    [scene.x, scene.y] = [x, y];
    return EFFECTS.moved;
  }
  if (command === "craft paperclip") {
    if (!isAt(scene, room.workbench)) return EFFECTS.noWorkbench;
    if (scene.copper === 0 || scene.steel === 0) return EFFECTS.noMaterials;
    scene.copper--;
    scene.steel--;
    scene.clips++;
    return EFFECTS.crafted;
  }
  if (command === "deposit paperclip") {
    if (!isAt(scene, room.warehouse)) return EFFECTS.noWarehouse;
    if (scene.clips === 0) return EFFECTS.noClip;
    scene.clips--;
    scene.delivered++;
    return EFFECTS.deposited;
  }
  if (!isAt(scene, room.box)) return EFFECTS.noBox;
  scene[command === "take copper" ? "copper" : "steel"]++;
  return EFFECTS.took;
}
