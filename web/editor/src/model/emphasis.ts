const WEIGHTED = /\(([^()]*):(-?[\d.]+)\)/g;
const WORD = /[\p{L}\p{N}_'-]+/gu;

/**
 * How to change the weight of a prompt's selected part, or of the part at the caret: "house"
 * becomes "(house:1.05)", and plain again at a weight of 1.
 */
export function reweighted(text: string, start: number, end: number, change: number) {
  const around = (pattern: RegExp) =>
    [...text.matchAll(pattern)].find(
      ({ index, 0: all }) => index <= start && end <= index + all.length,
    );
  const found = around(WEIGHTED) ?? (start === end ? around(WORD) : undefined);
  const part = found?.[0] ?? text.slice(start, end);
  if (!part) return undefined;
  const words = found?.[1] ?? part;
  const weight = Number((Number(found?.[2] ?? 1) + change).toFixed(3));
  const from = found?.index ?? start;
  return { from, to: from + part.length, text: weight === 1 ? words : `(${words}:${weight})` };
}
