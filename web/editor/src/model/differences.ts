/** What changed between the workflows of two runs. */

import type { Catalogue, NodeEntry, Workflow } from "../server/types";
import { previewedNode } from "./previews";
import { inWords, spaced } from "./words";

export interface Difference {
  place: string;
  before: string;
  after: string;
}

export function differences(before: Workflow, after: Workflow, types: Catalogue): Difference[] {
  const old = new Map(Object.entries(before.nodes));
  const now = new Map(Object.entries(after.nodes));
  const ids = [...new Set([...old.keys(), ...now.keys()])];
  return ids
    .filter((id) => previewedNode(id) === undefined)
    .flatMap((id) => {
      const [a, b] = [old.get(id), now.get(id)];
      const title = (b ?? a)?.title || spaced((b ?? a)?.type ?? id);
      if (!a || !b || stateOf(a) !== stateOf(b)) {
        return [{ place: title, before: stateOf(a), after: stateOf(b) }];
      }
      return Object.keys({ ...a.inputs, ...b.inputs }).map((name) => {
        const port = types.get(a.type)?.inputs.find((each) => each.name === name);
        const show = (entry: NodeEntry) => inWords(entry.inputs?.[name] ?? port?.default);
        return { place: `${title} · ${name}`, before: show(a), after: show(b) };
      });
    })
    .filter((difference) => difference.before !== difference.after);
}

const stateOf = (entry?: NodeEntry) => (entry ? (entry.mode ?? spaced(entry.type)) : "none");
