import fc from "fast-check";
import { expect, test } from "vitest";
import { evaluationSettings } from "../../src/api/evaluate.js";
import { playByHand } from "../../src/api/play.js";
import { loadGym } from "../../src/gyms/load.js";
import { observe, vocabulary } from "../../src/gyms/paperclip/observe.js";
import { optionsSchema } from "../../src/gyms/paperclip/options.js";
import { apply, COMMANDS, opening, parseCommand } from "../../src/gyms/paperclip/room.js";
import { solve } from "../../src/gyms/paperclip/solver.js";
import { vocabularyOf, wordTokenizer } from "../../src/text/words.js";

async function play(replies, gym = {}) {
  const loaded = await loadGym("paperclip");
  return playByHand(loaded, evaluationSettings(loaded, undefined, { gym }), async (_, turns) => replies[turns.length]);
}

/** Every game there is, turn by turn. Returns the most clips, and the first turn on which they are reached. */
function search(room) {
  let scenes = [opening(room)];
  const seen = new Set();
  let best = { clips: 0, turns: 0 };
  for (let turns = 1; turns <= room.steps; turns++) {
    scenes = scenes.flatMap((before) =>
      COMMANDS.flatMap((command) => {
        const scene = { ...before };
        apply(scene, command, room);
        const { x, y, copper, steel, clips, delivered } = scene;
        const key = [x, y, copper, steel, clips, delivered].join();
        // To be somewhere again later is no better, nor is it to hold more than could be delivered.
        if (seen.has(key) || Math.max(copper, steel) + clips + delivered > room.steps / 4) return [];
        seen.add(key);
        if (delivered > best.clips) best = { clips: delivered, turns };
        return [scene];
      }),
    );
  }
  return best;
}

test("the optimum is 7 clips in 39 steps, for a reward of 13.96", async () => {
  const room = optionsSchema.parse({});
  const { commands } = solve(room);
  expect([search(room), commands.length]).toEqual([{ clips: 7, turns: 39 }, 39]);
  const { metrics } = await play([...commands, "move down"]);
  expect(metrics).toMatchObject({ clips: 7, optimum: 7, valid: 1, turns: 40, reward: expect.closeTo(13.96, 10) });
});

test("the solver agrees with exhaustive search in any room", () => {
  const rooms = fc.integer({ min: 1, max: 6 }).chain((size) => {
    const place = fc.tuple(fc.nat(size - 1), fc.nat(size - 1));
    return fc.record({
      size: fc.constant(size),
      steps: fc.integer({ min: 1, max: 22 }),
      start: place,
      box: place,
      workbench: place,
      warehouse: place,
    });
  });
  fc.assert(
    fc.property(rooms, (given) => {
      const room = optionsSchema.parse({ ...given });
      const { clips, commands } = solve(room);
      const scene = opening(room);
      for (const command of commands) apply(scene, command, room);
      expect({ clips, turns: commands.length }).toEqual(search(room));
      expect(scene.delivered).toBe(clips);
    }),
  );
});

test("each turn is paid as the rules say, and a refusal has its reason", async () => {
  const turns = [
    ["take copper", -0.1, "not at the box"],
    ["craft paperclip", -0.1, "not at the workbench"],
    ["deposit paperclip", -0.1, "not at the warehouse"],
    ["", -0.1, "not a command"],
    ["Move LEFT now", 0, "moved"],
    ["deposit paperclip", -0.1, "no paperclip in hand"],
    ["move up", 0, "moved"],
    ["take steel", -0.1, "not at the box"],
    ["move up", 0, "moved"],
    ["move up", -0.1, "a wall is in the way"],
    ["take steel", 0, "taken"],
  ];
  const [episode] = (await play(turns.map(([reply]) => reply))).episodes;
  const earned = episode.turns.map(({ reply, rewards, info }) => [
    reply,
    Object.values(rewards).reduce((a, b) => a + b),
    info.result,
  ]);
  expect(earned).toEqual(turns.map(([reply, reward, result]) => [reply, expect.closeTo(reward - 0.001, 10), result]));
});

test("the remedies of the original recipe are settings", async () => {
  const gym = {
    start: [0, 0],
    repeatIsInvalid: true,
    showResult: true,
    clock: "elapsed",
    observation: "sentences",
    reward: { take: 0.2 },
  };
  const [{ turns }] = (await play(["take steel", "take steel"], gym)).episodes;
  expect(turns.map(({ rewards }) => rewards)).toEqual([
    { turn: -0.001, take: 0.2 },
    { turn: -0.001, invalid: -0.1 },
  ]);
  expect(turns[1].messages[0].content).toMatch(/0 copper , 1 steel.*step 2 \/ 40 . Last result: taken/);
});

test("a room in which no clip can be made can still be played", async () => {
  expect((await play(COMMANDS, { steps: 3 })).metrics).toMatchObject({ turns: 3, optimum: 0 });
});

test("the parser never fails", () => {
  expect(["  TAKE\tCopper.", "move", "please move up", "moveup"].map(parseCommand)).toEqual([
    "take copper",
    undefined,
    undefined,
    undefined,
  ]);
  fc.assert(
    fc.property(fc.string({ unit: "binary" }), (text) => [...COMMANDS, undefined].includes(parseCommand(text))),
  );
});

test("the tiny model has a word for everything that it can see", () => {
  const options = fc.record({
    observation: fc.constantFrom("fields", "sentences"),
    clock: fc.constantFrom("left", "elapsed"),
    showResult: fc.boolean(),
  });
  fc.assert(
    fc.property(
      options,
      fc.array(fc.constantFrom(...COMMANDS, "take steel", undefined), { minLength: 39, maxLength: 39 }),
      (given, commands) => {
        const room = optionsSchema.parse({ ...given, start: [0, 1] });
        const [tokenizer, scene] = [wordTokenizer(vocabularyOf(vocabulary(room))), opening(room)];
        const seen = [
          observe(scene, room),
          ...commands.map((command) => observe(scene, room, apply(scene, command, room).result)),
        ];
        expect(seen.flatMap((text) => tokenizer.encode(text))).not.toContain(0);
      },
    ),
  );
});

test.each([
  [{ box: [5, 0] }, /gym.box.* \[5,0\] is outside the room/],
  [{ size: 3 }, /gym.workbench: \[3,4\] is outside the room/],
  [{ size: 1e9 }, /gym.size is 1000000000: too big/],
  [{ start: "middle" }, /expected a position/],
])("the room %j is refused", (gym, message) => expect(play([], gym)).rejects.toThrow(message));
