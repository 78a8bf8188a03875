/** A coefficient is a number, or a schedule over the steps of its stage. */
import { z } from "zod";
import { isRecord } from "../common/schema.js";

export interface Schedule {
  from: number;
  to: number;
  curve?: "linear" | "cosine";
  /** The first steps rise evenly from zero. */
  warmup?: number;
}

export function coefficient(value: z.ZodNumber) {
  const schedule = z.strictObject({
    from: value,
    to: value,
    curve: z.enum(["linear", "cosine"]).optional(),
    warmup: z.int().nonnegative().optional(),
  });
  return z.union([value, schedule], 'expected a number, or a schedule such as {"from": 0.1, "to": 0}');
}

/** `step` counts from 1. The first step takes `from`, and the last `to`. */
export function valueAt({ from, to, curve, warmup = 0 }: Schedule, step: number, steps: number): number {
  const progress = steps > 1 ? (step - 1) / (steps - 1) : 0;
  const share = curve === "cosine" ? (1 - Math.cos(Math.PI * progress)) / 2 : progress;
  return (from + (to - from) * share) * Math.min(1, step / (warmup + 1));
}

export type Fixed<T> = { [K in keyof T]: Exclude<T[K], Schedule> };

/** One section of the settings, with each schedule replaced by its value at this step. */
export function fix<T extends object>(section: T, step: number, steps: number): Fixed<T> {
  const isSchedule = (value: unknown) =>
    isRecord(value) && typeof value.from === "number" && typeof value.to === "number";
  return Object.fromEntries(
    Object.entries(section).map(([key, value]) => [key, isSchedule(value) ? valueAt(value, step, steps) : value]),
  ) as Fixed<T>;
}
