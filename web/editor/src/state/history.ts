/** Undo and redo. Every change to the graph comes through here. */

import type { Edit } from "../model/edits";
import type { Graph } from "../model/graph";
import { get, NO_RESULTS, set } from "./store";

const MAX_UNDO_STEPS = 200;

/** Changes in a row that name the same `gesture`, such as one drag, are undone together. */
export function replaceGraph(graph: Graph, gesture?: string) {
  const state = get();
  const continues = gesture !== undefined && gesture === state.gesture;
  const past = continues ? state.past : [...state.past, state.graph].slice(-MAX_UNDO_STEPS);
  set({ ...showing(graph), past, future: [], gesture });
}

export function edit(change: Edit, gesture?: string) {
  const { graph } = get();
  const items = change(graph.items);
  if (items !== graph.items) replaceGraph({ ...graph, items }, gesture);
}

export const endGesture = () => set({ gesture: undefined });

export function undo() {
  const { past, graph, future } = get();
  const previous = past.at(-1);
  if (previous) set({ ...showing(previous), past: past.slice(0, -1), future: [graph, ...future] });
}

export function redo() {
  const { past, graph, future } = get();
  const [next, ...later] = future;
  if (next) set({ ...showing(next), past: [...past, graph], future: later });
}

function showing(graph: Graph) {
  const isAnother = graph.key !== get().graph.key;
  return { graph, gesture: undefined, ...(isAnother && { ...NO_RESULTS, selected: new Set([]) }) };
}
