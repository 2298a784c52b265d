/** Ranks what the search box offers. */

export interface Searchable {
  label: string;
  detail: string;
}

/** Every word must occur. A match early in a short label counts most, and one in the detail least. */
export function search<Entry extends Searchable>(entries: Entry[], query: string): Entry[] {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return entries;
  const cost = ({ label, detail }: Entry) => {
    const name = label.toLowerCase().replaceAll(" ", "");
    const costOf = (word: string) => {
      if (name.includes(word)) return Math.min(name.indexOf(word), 8);
      return detail.toLowerCase().includes(word) ? 100 : Infinity;
    };
    return words.reduce((sum, word) => sum + costOf(word), name.length);
  };
  return entries
    .map((entry) => ({ entry, cost: cost(entry) }))
    .filter(({ cost }) => cost < Infinity)
    .sort((a, b) => a.cost - b.cost)
    .map(({ entry }) => entry);
}
