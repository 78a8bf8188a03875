import { InputError } from "../common/errors.js";
import { defineGym } from "./define.js";

/** For SFT on conversations alone, with no tasks to play. */
export const sft = defineGym({
  name: "sft",
  recipe: { algo: "sft" },
  play() {
    throw new InputError("There is nothing to play in the gym sft.");
  },
});
