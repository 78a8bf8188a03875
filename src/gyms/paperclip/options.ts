import { z } from "zod";

const place = (x: number, y: number) =>
  z.tuple([z.int(), z.int()], "expected a position such as [1, 2]").default([x, y]);
const amount = (value: number) => z.number().min(-1e6).max(1e6).default(value);
export const PLACES = ["box", "workbench", "warehouse"] as const;

export const optionsSchema = z
  .strictObject({
    size: z.int().min(1).max(50).default(5),
    steps: z.int().min(1).max(1000).default(40),
    start: place(2, 2),
    box: place(0, 0),
    workbench: place(3, 4),
    warehouse: place(1, 1),
    reward: z
      .strictObject({
        take: amount(0),
        craft: amount(1),
        deposit: amount(1),
        refused: amount(-0.1),
        invalid: amount(-0.1),
        turn: amount(-0.001),
      })
      .prefault({}),
    observation: z.enum(["fields", "sentences", "instructions"]).default("fields"),
    clock: z.enum(["left", "elapsed"]).default("left"),
    showResult: z.boolean().default(false),
    constrain: z.boolean().default(false),
    randomStarts: z.number().min(0).max(1).default(0),
    novelty: z.number().min(0).max(1e6).default(0),
    repeatIsInvalid: z.boolean().default(false),
  })
  .superRefine((options, context) => {
    for (const name of ["start", ...PLACES] as const) {
      if (options[name].every((at) => at >= 0 && at < options.size)) continue;
      context.addIssue({
        code: "custom",
        path: [name],
        message: `[${options[name]}] is outside the room, whose positions run from 0 to ${options.size - 1}. Move it, or raise gym.size`,
      });
    }
  });

export type Options = z.infer<typeof optionsSchema>;
