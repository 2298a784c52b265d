/** What the user can do to the items on the canvas. */

import { add, copiesOf, newNode, remove, setInput, update } from "../model/edits";
import { around, frame, membersOf } from "../model/geometry";
import {
  type Box,
  freeId,
  type Item,
  type Items,
  linkTo,
  type Node,
  nodesOf,
  type Point,
  type Port,
  type Wire,
  wiresOf,
} from "../model/graph";
import { arranged } from "../model/layout";
import { endsFor, joined, type LooseWire, objection } from "../model/links";
import { previewedNode } from "../model/previews";
import { boxesOf, NODE_WIDTH, showsPreview } from "../model/shape";
import { spaced } from "../model/words";
import type { Mode } from "../server/types";
import { tell } from "./feedback";
import { edit, endGesture } from "./history";
import { get, set } from "./store";
import { dropPoint, fitView, focusItem } from "./view";

/** An input has at most one wire. The line break keeps this apart from items' ids. */
export const wireId = (to: Port) => `${to.node}\n${to.name}`;

export const select = (ids: Iterable<string>) => set({ selected: new Set(ids) });

export function selection(): Items {
  const { graph, selected } = get();
  return new Map([...graph.items].filter(([id]) => selected.has(id)));
}

export const change = (id: string, fields: Partial<Item>, gesture?: string) =>
  edit(update([[id, fields]]), gesture);

export const setValue = (input: Port, value: unknown, gesture?: string) =>
  edit(setInput(input, value), gesture);

export function connect(wire: Wire, gesture?: string) {
  const reason = objection(wire, get().graph.items, get().catalogue);
  if (reason) tell(reason, "error");
  else setValue(wire.to, linkTo(wire.from), gesture);
}

function addItem(name: string, item: Item, gesture?: string): string {
  const id = freeId(name, get().graph.items);
  welcome(new Map([[id, item]]), gesture);
  return id;
}

/** A new item may have a deleted node's id, and must not show that node's results. */
function welcome(added: Items, gesture?: string) {
  const { activity, shown, warnings } = get();
  const others = <Value>(results: ReadonlyMap<string, Value>) =>
    new Map([...results].filter(([id]) => !added.has(previewedNode(id) ?? id)));
  set({ activity: others(activity), shown: others(shown), warnings: others(warnings) });
  edit(add(added), gesture);
  select(added.keys());
}

/** With a loose wire, the new node takes its other end. */
export function addNode(name: string, at: Point, wire?: LooseWire, inputs = {}) {
  const type = get().catalogue.get(name);
  if (!type) return;
  const corner = wire ? { x: at.x - (wire.side === "input" ? NODE_WIDTH : 0), y: at.y - 54 } : at;
  const node = newNode(name, type, corner);
  const stem = spaced(name).toLowerCase().replace(/\W+/g, "_");
  const id = addItem(stem, { ...node, inputs: { ...node.inputs, ...inputs } }, "add");
  const [end] = wire ? endsFor(wire, type) : [];
  if (wire && end) connect(joined(wire, { node: id, name: end.name }), "add");
  endGesture();
  focusItem(id);
}

export function addNote() {
  const id = addItem("note", { kind: "note", text: "", ...dropPoint(), width: 240, height: 140 });
  focusItem(id, "textarea");
}

/** Around the selection, if there is one. */
export function addGroup() {
  const members = [...boxesOf(selection(), get().catalogue).values()];
  const box = members.length ? frame(members) : { ...dropPoint(), width: 560, height: 360 };
  set({ renaming: addItem("group", { kind: "group", title: "Group", ...box }) });
}

/** Adds copies, with their top left corner at `at`. */
export function insert(originals: Items, at: Point, keepLinks = false) {
  const corner = around([...boxesOf(originals, get().catalogue).values()]);
  const shift = { x: at.x - corner.x, y: at.y - corner.y };
  if (originals.size) welcome(copiesOf(originals, get().graph.items, shift, keepLinks));
}

export function duplicate() {
  const { x, y } = around([...boxesOf(selection(), get().catalogue).values()]);
  insert(selection(), { x: x + 32, y: y + 32 }, true);
}

export function removeSelection() {
  const { graph, selected } = get();
  const wires = wiresOf(graph.items).filter(({ to }) => selected.has(wireId(to)));
  const edits = [...wires.map(({ to }) => setInput(to, undefined)), remove(selected)];
  edit((items) => edits.reduce((result, each) => each(result), items));
  select([]);
}

/** The selected nodes, and those in the selected groups. */
function affectedNodes(): [string, Node][] {
  const { graph, selected } = get();
  const members = new Set(groupMembers(selected));
  return nodesOf(graph.items).filter(([id]) => selected.has(id) || members.has(id));
}

export function groupMembers(ids: Iterable<string>): string[] {
  const { graph, catalogue } = get();
  const groups = [...ids].filter((id) => graph.items.get(id)?.kind === "group");
  if (!groups.length) return [];
  const boxes = boxesOf(graph.items, catalogue);
  return groups.flatMap((id) => membersOf(boxes.get(id) as Box, boxes));
}

/** Switches something on for all the affected nodes, or off if it is on for all of them. */
function toggle(isOn: (node: Node) => boolean, fields: (on: boolean) => Partial<Node>) {
  const nodes = affectedNodes();
  const on = !nodes.every(([, node]) => isOn(node));
  if (nodes.length) edit(update(nodes.map(([id]) => [id, fields(on)])));
}

export const toggleMode = (mode: Mode) =>
  toggle(
    (node) => node.mode === mode,
    (on) => ({ mode: on ? mode : undefined }),
  );

export const toggleCollapsed = () =>
  toggle(
    (node) => node.collapsed === true,
    (on) => ({ collapsed: on || undefined }),
  );

export const togglePreview = () =>
  toggle(
    (node) => {
      const type = get().catalogue.get(node.type);
      return type !== undefined && showsPreview(node, type);
    },
    (preview) => ({ preview }),
  );

export function arrange() {
  edit((items) => arranged(items, get().catalogue));
  fitView();
}
