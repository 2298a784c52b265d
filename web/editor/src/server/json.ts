/** JSON that keeps 64-bit seeds whole: an integer too large for a number becomes a bigint. */

declare global {
  interface JSON {
    rawJSON(text: string): unknown;
  }
}

export function parse<Value>(text: string): Value {
  return JSON.parse(text, (_key, value, context?: { source?: string }) => {
    const isRounded = typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER;
    return isRounded && context?.source?.match(/^-?\d+$/) ? BigInt(context.source) : value;
  });
}

export function stringify(value: unknown, indent?: number): string {
  const exact = (_key: string, part: unknown) =>
    typeof part === "bigint" ? JSON.rawJSON(String(part)) : part;
  return JSON.stringify(value, exact, indent);
}
