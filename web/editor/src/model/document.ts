/** Between workflow files and graphs. */

import type { Catalogue, NodeEntry, Workflow } from "../server/types";
import {
  freeId,
  type Graph,
  type Item,
  type Items,
  type Node,
  nodesOf,
  randomKey,
  SEED_MODES,
  type SeedMode,
} from "./graph";
import { arranged, separated } from "./layout";
import { previewedNode } from "./previews";
import { defaultWidth, NODE_WIDTH } from "./shape";

export function fromWorkflow(workflow: Workflow, catalogue: Catalogue): Graph {
  const { sfumato: _, nodes, layout = {}, notes = [], groups = [], ...about } = workflow;
  const placements = new Map(Object.entries(layout).map(([id, each]) => [id, fields(each)]));
  const items = new Map<string, Item>();
  for (const [id, entry] of Object.entries(nodes)) {
    const placement = placements.get(id);
    if (!placement && previewedNode(id) !== undefined) continue;
    // Another editor's drawing leaves no room for our wider nodes.
    const width = placement ? NODE_WIDTH : defaultWidth(catalogue.get(entry.type));
    items.set(id, readNode(entry, { width, ...placement }));
  }
  const drawn = [...items.keys()].map((id) => placements.get(id));

  for (const [index, note] of notes.map(fields).entries()) {
    const words = { title: text(note.title), text: text(note.text) ?? "" };
    items.set(freeId(`note_${index + 1}`, items), { kind: "note", ...words, ...readBox(note) });
  }
  for (const [index, group] of groups.map(fields).entries()) {
    const color = text(group.color)?.match(/^#([\da-f]{3}){1,2}$/i)?.[0];
    const look = { title: text(group.title) ?? "", color };
    items.set(freeId(`group_${index + 1}`, items), { kind: "group", ...look, ...readBox(group) });
  }

  // This editor writes every node's width, so a drawing without them was made for other sizes.
  const lacks = (field: string) => drawn.some((each) => number(each?.[field]) === undefined);
  const fix = lacks("x") ? arranged : lacks("width") ? separated : undefined;
  return { items: fix ? fix(items, catalogue) : items, about, key: randomKey() };
}

export function toWorkflow({ items, about }: Omit<Graph, "key">): Workflow {
  const placement = ({ x, y, width, collapsed, expanded, preview, seeds }: Node) => {
    return { x, y, width, collapsed, expanded, preview, seeds };
  };
  const drawings = (wanted: Item["kind"]) => {
    const found = [...items.values()].flatMap(({ kind, ...rest }) => (kind === wanted ? rest : []));
    return found.length ? found : undefined;
  };
  return {
    sfumato: 1,
    ...about,
    nodes: entriesOf(items),
    layout: Object.fromEntries(nodesOf(items).map(([id, node]) => [id, placement(node)])),
    notes: drawings("note"),
    groups: drawings("group"),
  };
}

function entriesOf(items: Items): Record<string, NodeEntry> {
  const entry = ({ type, title, mode, inputs }: Node) => ({ type, title, mode, inputs });
  return Object.fromEntries(nodesOf(items).map(([id, node]) => [id, entry(node)]));
}

type Fields = Record<string, unknown>;

const fields = (value: unknown): Fields => (typeof value === "object" ? { ...value } : {});
const text = (value: unknown) => (typeof value === "string" ? value : undefined);
const flag = (value: unknown) => (typeof value === "boolean" ? value : undefined);
const number = (value: unknown) =>
  typeof value === "number" && Math.abs(value) < 1e7 ? value : undefined;

function readBox(box: Fields) {
  const side = (value: unknown, otherwise: number) => Math.max(number(value) ?? otherwise, 60);
  const size = { width: side(box.width, NODE_WIDTH), height: side(box.height, 140) };
  return { x: number(box.x) ?? 0, y: number(box.y) ?? 0, ...size };
}

function readNode(entry: NodeEntry, placement: Fields): Node {
  const { x, y, width } = readBox(placement);
  const seeds = Object.entries(fields(placement.seeds)).filter((seed): seed is [string, SeedMode] =>
    SEED_MODES.includes(seed[1] as SeedMode),
  );
  return {
    kind: "node",
    ...entry,
    inputs: entry.inputs ?? {},
    x,
    y,
    width: Math.max(width, NODE_WIDTH),
    collapsed: flag(placement.collapsed),
    expanded: flag(placement.expanded),
    preview: flag(placement.preview),
    seeds: seeds.length ? Object.fromEntries(seeds) : undefined,
  };
}
