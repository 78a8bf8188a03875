/**
 * The exact optimum of a room. Training never sees it.
 *
 * Hands hold any amount, so one trip is as good as many: whatever a game takes, crafts and deposits can be moved to
 * its first visit to the box, its next to the workbench, and the one after that to the warehouse. Each clip then costs
 * four turns, and the rest is the shortest walk past the three places in order. The tests check this against an
 * exhaustive search.
 */
import { type Options, PLACES } from "./options.js";
import { type Command, isAt, type Position } from "./room.js";

export interface Solution {
  clips: number;
  /** A shortest game that delivers them. */
  commands: Command[];
  /** The fewest turns in which one clip can be delivered. */
  turnsForOne: number;
}

function walk([fromX, fromY]: Position, [toX, toY]: Position): Command[] {
  const steps = (by: number, up: Command, down: Command) => new Array<Command>(Math.abs(by)).fill(by > 0 ? up : down);
  return [...steps(toX - fromX, "move right", "move left"), ...steps(toY - fromY, "move down", "move up")];
}

function spotsAt([x, y]: Position, size: number): Position[] {
  const near = [-1, 0, 1].flatMap((dx) => [-1, 0, 1].map((dy): Position => [x + dx, y + dy]));
  return near.filter((spot) => isAt({ x: spot[0], y: spot[1] }, [x, y]) && spot.every((at) => at >= 0 && at < size));
}

export function solve(room: Options): Solution {
  let routes: { at: Position; legs: Command[][] }[] = [{ at: room.start, legs: [] }];
  for (const place of PLACES) {
    routes = routes.flatMap(({ at, legs }) =>
      spotsAt(room[place], room.size).map((spot) => ({ at: spot, legs: [...legs, walk(at, spot)] })),
    );
  }
  const [{ legs }] = routes.sort((a, b) => a.legs.flat().length - b.legs.flat().length);
  const walking = legs.flat().length;
  const clips = Math.max(0, Math.floor((room.steps - walking) / 4));
  const each = (command: Command) => new Array<Command>(clips).fill(command);
  const commands = [
    legs[0],
    each("take copper"),
    each("take steel"),
    legs[1],
    each("craft paperclip"),
    legs[2],
    each("deposit paperclip"),
  ].flat();
  return { clips, commands: clips > 0 ? commands : [], turnsForOne: walking + 4 };
}
