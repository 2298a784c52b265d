/** Numbers as fields take them. Whole ones may be bigints, since seeds have 64 bits. */

import type { InputPort } from "../server/types";

export type Numeric = number | bigint;

export const isNumeric = (value: unknown): value is Numeric =>
  typeof value === "number" || typeof value === "bigint";

export function bounded(value: Numeric, { range }: InputPort): Numeric {
  if (range?.low != null && value < range.low) return range.low;
  if (range?.high != null && value > range.high) return range.high;
  return Number.isSafeInteger(Number(value)) && typeof value === "bigint" ? Number(value) : value;
}

/** What someone typed, within the port's bounds. Undefined if it is no number. */
export function typed(text: string, port: InputPort): Numeric | undefined {
  const digits = text.trim();
  if (port.type === "INT" && /^-?\d+$/.test(digits)) return bounded(BigInt(digits), port);
  const value = Number(digits || Number.NaN);
  if (!Number.isFinite(value)) return undefined;
  return bounded(port.type === "INT" ? Math.round(value) : value, port);
}

export function stepped(value: Numeric, steps: number, port: InputPort): Numeric {
  const step = port.range?.step ?? (port.type === "INT" ? 1 : 0.1);
  if (port.type === "INT" && (typeof value === "bigint" || Number.isInteger(value))) {
    return bounded(BigInt(value) + BigInt(Math.round(steps * step)), port);
  }
  return bounded(Number((Number(value) + steps * step).toPrecision(12)), port);
}
