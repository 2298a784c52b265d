/** Applies what React Flow reports (moves, resizes and selections) to the store. */

import type { EdgeChangeset, NodeChangeset, SelectionChange } from "@xyflow/react";
import type { MouseEvent } from "react";
import { update } from "../model/edits";
import type { Item } from "../model/graph";
import { groupMembers, select } from "../state/editing";
import { edit, endGesture } from "../state/history";
import { get, set } from "../state/store";
import type { Element } from "./elements";

/** The members of the groups being dragged. They are found at the start, so none join on the way. */
let carried: string[] | undefined;

/** A plain click on one of several selected items leaves only that one selected. */
export function onClick(event: MouseEvent, { id }: Element) {
  if (!event.shiftKey && !event.ctrlKey && !event.metaKey) select([id]);
}

export function onDragStart(_: unknown, __: unknown, dragged: Element[]) {
  endGesture();
  carried = groupMembers(dragged.map(({ id }) => id));
}

export function onDragStop() {
  carried = undefined;
  endGesture();
}

export function onNodesChange(changes: NodeChangeset<Element>) {
  applySelection(changes.getByType("select"));
  const { items } = get().graph;
  const updates = new Map<string, Partial<Item>>();

  const moves = changes.getByType("position");
  const shift = { x: 0, y: 0 };
  for (const { id, position } of moves) {
    const item = items.get(id);
    if (!item || !position) continue;
    const [x, y] = [Math.round(position.x), Math.round(position.y)];
    if (x === item.x && y === item.y) continue;
    updates.set(id, { x, y });
    Object.assign(shift, { x: x - item.x, y: y - item.y });
  }
  for (const id of updates.size ? (carried ?? groupMembers(updates.keys())) : []) {
    const item = items.get(id);
    if (item && !updates.has(id)) updates.set(id, { x: item.x + shift.x, y: item.y + shift.y });
  }

  for (const { id, dimensions, resizing } of changes.getByType("dimensions")) {
    if (!resizing || !dimensions) continue;
    const [width, height] = [Math.round(dimensions.width), Math.round(dimensions.height)];
    updates.set(id, items.get(id)?.kind === "node" ? { width } : { width, height });
  }
  if (updates.size) edit(update(updates), "move");
}

export const onEdgesChange = (changes: EdgeChangeset) =>
  applySelection(changes.getByType("select"));

function applySelection(changes: SelectionChange[]) {
  if (!changes.length) return;
  const selected = new Set(get().selected);
  for (const change of changes) selected[change.selected ? "add" : "delete"](change.id);
  set({ selected });
}
