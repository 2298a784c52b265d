/** Automatic layout: columns from left to right, with wires as level as they can be. */

import type { Catalogue } from "../server/types";
import { around, frame, membersOf, overlap } from "./geometry";
import { type Box, type Item, type Items, nodesOf, type Wire, wiresOf } from "./graph";
import { boxesOf, inputRow, outputRow } from "./shape";

const GAP = { x: 56, y: 30 };
const SWEEPS = 4;

type Boxes = ReturnType<typeof boxesOf>;

export function arranged(items: Items, catalogue: Catalogue): Items {
  return moved(items, catalogue, (boxes) => {
    const wires = wiresOf(items);
    const ids = nodesOf(items).map(([id]) => id);
    const columns = columnsOf(ids, wires);
    const box = (id: string) => boxes.get(id) as Box;

    let right = 0;
    for (const column of columns) {
      right -= around(column.map((id) => ({ ...box(id), x: 0 }))).width + GAP.x;
      for (const id of column) Object.assign(box(id), { x: right, y: 0 });
    }
    const pulls = pullsOf(wires, boxes);
    const settle = (column: string[], pullsOn: (id: string) => Pull[]) => {
      const level = (id: string) => mean(pullsOn(id).map((pull) => pull.end() - pull.anchor));
      pack(column.map((id) => ({ box: box(id), wanted: level(id) ?? box(id).y })));
    };
    // Each column takes the order of the ports that it feeds, which keeps wires from crossing.
    const fromReaders = (id: string) => pulls.get(id)?.filter((pull) => pull.isOutput) ?? [];
    const rank = (id: string) => mean(fromReaders(id).map((pull) => pull.end())) ?? 0;
    for (const column of columns)
      settle(
        column.sort((a, b) => rank(a) - rank(b)),
        fromReaders,
      );
    for (let sweep = 0; sweep < SWEEPS; sweep++) {
      for (const column of columns) settle(column, (id) => pulls.get(id) ?? []);
    }

    const bounds = around(ids.map(box));
    let top = bounds.y;
    for (const [id, item] of items) {
      if (item.kind !== "note") continue;
      Object.assign(box(id), { x: bounds.x - item.width - GAP.x, y: top });
      top += item.height + GAP.y;
    }
  });
}

/** Pushes down whatever another editor placed too close for our sizes. */
export function separated(items: Items, catalogue: Catalogue): Items {
  return moved(items, catalogue, (boxes) => {
    const solid = [...boxes].filter(([id]) => items.get(id)?.kind !== "group");
    const placed: Box[] = [];
    for (const [, box] of solid.sort(([, a], [, b]) => a.y - b.y)) {
      for (const other of placed) {
        const room = { ...other, height: other.height + GAP.y / 2 };
        if (overlap(box, room)) box.y = other.y + other.height + GAP.y;
      }
      placed.splice(placed.findLastIndex((other) => other.y <= box.y) + 1, 0, box);
    }
  });
}

/** Lets `move` shift the boxes, then fits each group around the members that it had. */
function moved(items: Items, catalogue: Catalogue, move: (boxes: Boxes) => void): Items {
  const before = boxesOf(items, catalogue);
  const after = new Map([...before].map(([id, box]) => [id, { ...box }]));
  move(after);
  const place = (id: string, item: Item): Item => {
    const { x, y } = after.get(id) as Box;
    if (item.kind !== "group") return { ...item, x: Math.round(x), y: Math.round(y) };
    const members = membersOf(item, before).filter((each) => items.get(each)?.kind !== "group");
    if (!members.length) return item;
    return { ...item, ...frame(members.map((each) => after.get(each) as Box)) };
  };
  return new Map([...items].map(([id, item]) => [id, place(id, item)]));
}

/** From the outputs backwards, each node as near to its readers as it can be. */
function columnsOf(ids: string[], wires: Wire[]): string[][] {
  const into = grouped(wires, ({ to }) => to.node);
  const readers = new Map(ids.map((id) => [id, 0]));
  for (const { from } of wires) readers.set(from.node, (readers.get(from.node) ?? 0) + 1);

  const columns: string[][] = [];
  let column = ids.filter((id) => readers.get(id) === 0);
  while (column.length) {
    columns.push(column);
    const sources = column.flatMap((id) => into.get(id) ?? []).map(({ from }) => from.node);
    column = sources.filter((id) => readers.set(id, (readers.get(id) ?? 0) - 1).get(id) === 0);
  }
  const inCycles = ids.filter((id) => readers.get(id) !== 0);
  return inCycles.length ? [...columns, inCycles] : columns;
}

/** A wire as one of its nodes feels it. */
interface Pull {
  id: string;
  isOutput: boolean;
  /** How far below the node's top it is attached. */
  anchor: number;
  /** The height of its other end, as things stand. */
  end(): number;
}

function pullsOf(wires: Wire[], boxes: Boxes): Map<string, Pull[]> {
  const pulls = wires.flatMap(({ from, to }) => {
    const [source, target] = [boxes.get(from.node), boxes.get(to.node)];
    if (!source?.shape || !target?.shape) return [];
    const start = outputRow(source.shape, from.name)?.anchor ?? 0;
    const finish = inputRow(target.shape, to.name)?.anchor ?? 0;
    return [
      { id: from.node, isOutput: true, anchor: start, end: () => target.y + finish },
      { id: to.node, isOutput: false, anchor: finish, end: () => source.y + start },
    ];
  });
  return grouped(pulls, ({ id }) => id);
}

/** Stacks boxes in order, as near to their wanted heights as they fit. Those that touch move as one. */
function pack(wishes: { box: Box; wanted: number }[]) {
  const piles: { boxes: Box[]; top: number; height: number }[] = [];
  for (const { box, wanted } of wishes) {
    let pile = { boxes: [box], top: wanted, height: box.height + GAP.y };
    for (let last = piles.at(-1); last && last.top + last.height > pile.top; last = piles.at(-1)) {
      const share = pile.boxes.length / (pile.boxes.length + last.boxes.length);
      last.top += (pile.top - last.height - last.top) * share;
      last.height += pile.height;
      for (const each of pile.boxes) last.boxes.push(each);
      pile = last;
      piles.pop();
    }
    piles.push(pile);
  }
  for (let { boxes, top } of piles) {
    for (const box of boxes) {
      box.y = top;
      top += box.height + GAP.y;
    }
  }
}

const mean = (values: number[]) =>
  values.length ? values.reduce((sum, value) => sum + value) / values.length : undefined;

/** Node 20, which runs the tests, has no `Map.groupBy`. */
function grouped<Value>(values: Value[], key: (value: Value) => string): Map<string, Value[]> {
  const groups = new Map(values.map((value) => [key(value), [] as Value[]]));
  for (const value of values) groups.get(key(value))?.push(value);
  return groups;
}
