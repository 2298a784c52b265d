/** Changes to a graph's items. Each gives a new map, which shares the items that are untouched. */

import type { InputPort, NodeType } from "../server/types";
import {
  freeId,
  type Item,
  type Items,
  linkTo,
  type Node,
  nodeAt,
  type Point,
  type Port,
  sourceOf,
} from "./graph";
import { defaultWidth, hasWidget } from "./shape";

export type Edit = (items: Items) => Items;

export const add =
  (added: Items): Edit =>
  (items) =>
    new Map([...items, ...added]);

export const update =
  (changes: Iterable<readonly [string, Partial<Item>]>): Edit =>
  (items) => {
    const next = new Map(items);
    for (const [id, change] of changes) {
      const item = next.get(id);
      if (item) next.set(id, { ...item, ...change } as Item);
    }
    return next;
  };

/** `undefined` gives the input back its default. */
export const setInput =
  ({ node: id, name }: Port, value: unknown): Edit =>
  (items) => {
    const node = nodeAt(items, id);
    if (!node || node.inputs[name] === value) return items;
    const inputs = { ...node.inputs, [name]: value };
    if (value === undefined) delete inputs[name];
    return new Map(items).set(id, { ...node, inputs });
  };

export const remove =
  (ids: ReadonlySet<string>): Edit =>
  (items) => {
    const kept = [...items].filter(([id]) => !ids.has(id));
    const rewire = (source: string) => (ids.has(source) ? undefined : source);
    return new Map(kept.map(([id, item]) => [id, rewired(item, rewire)]));
  };

/** Copies with ids that are free among `items`. Links from outside stay only with `keepLinks`. */
export function copiesOf(originals: Items, items: Items, shift: Point, keepLinks: boolean): Items {
  const taken = new Set(items.keys());
  const names = new Map<string, string>();
  for (const id of originals.keys()) {
    const name = freeId(id, taken);
    names.set(id, name);
    taken.add(name);
  }
  const rewire = (id: string) => names.get(id) ?? (keepLinks && nodeAt(items, id) ? id : undefined);
  return new Map(
    [...originals].map(([id, item]) => [
      names.get(id) ?? id,
      { ...rewired(item, rewire), x: item.x + shift.x, y: item.y + shift.y },
    ]),
  );
}

export function newNode(name: string, type: NodeType, { x, y }: Point): Node {
  const required = type.inputs.filter((port) => port.required && hasWidget(port));
  const inputs = Object.fromEntries(required.map((port) => [port.name, firstValue(port)]));
  return { kind: "node", type: name, inputs, x, y, width: defaultWidth(type) };
}

function firstValue(port: InputPort): unknown {
  if (port.choices) return port.choices[0] ?? null;
  if (port.type === "BOOLEAN") return false;
  return port.type === "STRING" ? "" : Math.max(Number(port.range?.low ?? 0), 0);
}

/** Points each link at the node that `rewire` names, or drops it. */
function rewired(item: Item, rewire: (source: string) => string | undefined): Item {
  if (item.kind !== "node") return item;
  let inputs = item.inputs;
  for (const [name, value] of Object.entries(item.inputs)) {
    const source = sourceOf(value);
    const node = source && rewire(source.node);
    if (!source || node === source.node) continue;
    const { [name]: _, ...others } = inputs;
    inputs = node === undefined ? others : { ...inputs, [name]: linkTo({ ...source, node }) };
  }
  return inputs === item.inputs ? item : { ...item, inputs };
}
