/** Runs that earlier releases stored. Never make them again: add a folder for each new format. */
import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { compare, loadModel, resume } from "../../src/index.js";
import { episodeFiles, readEpisodes } from "../../src/run/logs.js";
import { fresh, ROOT } from "../support/files.js";
import { history } from "../support/gyms.js";
import { expectClose } from "../support/numeric.js";

const stored = (name) => join(ROOT, "test/run/format-1", name);

test("a run of format 1 is the same model, and resumes", async () => {
  const expected = { tokens: [24, 25, 2, 3], logprobs: [-3.9551846981048584, -3.9245502948760986, -4.046626091003418] };
  const model = await loadModel(stored("stopped"));
  const { tokens, logprobs } = await model.score("x2 y2 move up");
  await model.dispose();
  expect(tokens).toEqual(expected.tokens);
  expectClose(logprobs, expected.logprobs, 1e-5);

  const run = fresh();
  cpSync(stored("stopped"), run, { recursive: true });
  expect(await resume(run)).toMatchObject({ status: "done", step: 6 });
  expect(history(run).slice(0, 3)).toEqual(history(stored("stopped")));
});

test("its episodes, and an evaluation of format 1, can be read", () => {
  const episodesIn = (name) =>
    episodeFiles(stored(name))
      .flatMap(readEpisodes)
      .map(({ split }) => split);
  expect([episodesIn("stopped"), episodesIn("evaluation")]).toEqual([["eval", "train"], ["eval"]]);
  expect(compare([stored("evaluation")]).experiments).toMatchObject([{ metric: "clips", mean: 0 }]);
});
