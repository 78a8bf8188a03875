/** The room as the policy reads it. */
import { range } from "../../common/numbers.js";
import type { Options } from "./options.js";
import { COMMANDS, EFFECTS, opening, type Scene } from "./room.js";

export const RULES =
  "You make paperclips in a room. Take copper and steel at the box, craft a paperclip from one of each at the workbench, and deposit it at " +
  `the warehouse. One step from a place is near enough. Up lowers y. Reply with one command: ${COMMANDS.join(", ")}.`;
const NO_RESULT = "none";

/** One word for each field and value. What changes least comes first, so that many turns share a prefix. */
function inFields({ x, y, copper, steel, clips, left }: Scene, room: Options): string {
  // A clip takes four turns, so larger counts need no words, which would only make commands harder to hit upon.
  const most = Math.ceil(room.steps / 4);
  const count = (held: number) => (held < most ? held : `${most}+`);
  const clock = room.clock === "left" ? `left${left}` : `step${room.steps - left + 1}`;
  return `x${x} y${y} copper${count(copper)} steel${count(steel)} clips${count(clips)} ${clock}`;
}

/** Spaces set the numbers apart, since the tiny model's tokens are whole words. */
function inSentences({ x, y, copper, steel, clips, left }: Scene, room: Options): string {
  const at = ([a, b]: readonly number[]) => `${a} , ${b}`;
  return (
    `The box is at ${at(room.box)} . The workbench is at ${at(room.workbench)} . The warehouse is at ${at(room.warehouse)} . ` +
    `You are at ${at([x, y])} . You hold ${copper} copper , ${steel} steel and ${clips} paperclips . ` +
    (room.clock === "left"
      ? `You have ${left} steps left .`
      : `This is step ${room.steps - left + 1} / ${room.steps} .`)
  );
}

export function observe(scene: Scene, room: Options, result = NO_RESULT): string {
  const state = (room.observation === "fields" ? inFields : inSentences)(scene, room);
  const text = room.showResult ? `${state} Last result: ${result} .` : state;
  return room.observation === "instructions" ? `${RULES}\n${text.replace(/ (?=[,.])/g, "")}` : text;
}

/** No count can pass the number of turns, even from a random start. */
export function vocabulary(room: Options): string[] {
  const scenes = range(Math.max(room.size, room.steps + 1)).map((n): Scene => {
    const [at, count] = [Math.min(n, room.size - 1), Math.min(n, room.steps)];
    return { x: at, y: at, copper: count, steel: count, clips: count, delivered: 0, left: Math.max(1, count) };
  });
  const results = Object.values(EFFECTS).map(({ result }) => observe(opening(room), room, result));
  return [...COMMANDS, ...scenes.map((scene) => observe(scene, room)), ...results];
}
