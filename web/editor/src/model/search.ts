/** Ranks what the search box offers. */

export interface Searchable {
  label: string;
  detail: string;
  /** A rare one is left out until something is typed. */
  use?: "common" | "usual" | "rare";
}

const HANDICAPS = { common: 0, usual: 10, rare: 20 };

/** Every word must occur. A match early in a short label counts most, and one in the detail least. */
export function search<Entry extends Searchable>(entries: Entry[], query: string): Entry[] {
  // So that ComfyUI's "VAE Encode (for Inpainting)" finds "VAE Encode For Inpaint".
  const words = query
    .toLowerCase()
    .split(/(?<=[a-z]{5})ing\b|[\s()]/)
    .filter(Boolean);
  if (!words.length) return entries.filter(({ use }) => use !== "rare");
  const cost = ({ label, detail, use = "usual" }: Entry) => {
    const name = label.toLowerCase().replaceAll(" ", "");
    const costOf = (word: string) => {
      if (name.includes(word)) return Math.min(name.indexOf(word), 8);
      return detail.toLowerCase().includes(word) ? 100 : Infinity;
    };
    return words.reduce((sum, word) => sum + costOf(word), name.length + HANDICAPS[use]);
  };
  return entries
    .map((entry) => ({ entry, cost: cost(entry) }))
    .filter(({ cost }) => cost < Infinity)
    .sort((a, b) => a.cost - b.cost)
    .map(({ entry }) => entry);
}
