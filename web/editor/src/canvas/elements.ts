/** The graph as React Flow's nodes and edges. What did not change stays the same object. */

import { type Edge, type Node as FlowNode, type NodeHandle, Position } from "@xyflow/react";
import { shallow } from "zustand/shallow";
import { type Item, type Items, type Node, type Wire, wiresOf } from "../model/graph";
import { inputRow, outputRow, type Row, type Shape, shapeOf, unknownOutputs } from "../model/shape";
import { titleOf } from "../model/words";
import type { Catalogue } from "../server/types";
import { wireId } from "../state/editing";
import { portColor } from "./colors";

/** React Flow styles its own "group" type, so ours goes by another name. */
const FLOW_TYPES = { node: "node", note: "note", group: "frame" } as const;

/** A longer wire may pass behind a node, and must not seem to end there. */
const LONG_WIRE = 320;

/** Moving an item leaves `data` as it is, so take its place from `position`. */
export type Element<Kind extends Item = Item> = FlowNode<{ item: Kind; shape?: Shape }>;

export class Elements {
  private nodes = new Map<string, Element>();
  private edges = new Map<string, Edge>();
  private edgeList: Edge[] = [];

  constructor(private catalogue: Catalogue) {}

  of(items: Items, selected: ReadonlySet<string>, held?: string) {
    const unknown = unknownOutputs(items, this.catalogue);
    const nodes = [...items].map(([id, item]) =>
      this.node(id, item, selected.has(id), unknown.get(id)),
    );
    this.nodes = new Map(nodes.map((node) => [node.id, node]));

    const edges = wiresOf(items).flatMap((wire) => this.edge(wire, selected) ?? []);
    const isSame = (edge: Edge, index: number) => edge === this.edgeList[index];
    if (edges.length !== this.edgeList.length || !edges.every(isSame)) {
      this.edgeList = edges;
      this.edges = new Map(edges.map((edge) => [edge.id, edge]));
    }
    // React Flow draws a node that is being dragged, wherever it is.
    const drawn = nodes.map((node) => (node.id === held ? { ...node, dragging: true } : node));
    return { nodes: drawn, edges: this.edgeList };
  }

  private node(id: string, item: Item, selected: boolean, linked?: string[]): Element {
    const old = this.nodes.get(id);
    const oldShape = old?.data.shape;
    const names = oldShape?.isKnown === false ? oldShape.type.outputs.map(({ name }) => name) : [];
    const hasSameOutputs = String(names) === String(linked ?? []);
    const position = { x: item.x, y: item.y };
    if (old && hasSameOutputs && looksTheSame(old.data.item, item)) {
      const isSame = old.selected === selected && shallow(old.position, position);
      return isSame ? old : { ...old, position, selected };
    }

    const shape = item.kind === "node" ? shapeOf(item, this.catalogue, linked) : undefined;
    const size = { width: item.width, height: "height" in item ? item.height : shape?.height };
    return {
      id,
      type: FLOW_TYPES[item.kind],
      data: { item, shape },
      position,
      selected,
      ...size,
      measured: size,
      handles: shape ? handlesOf(shape, item.width) : [],
      ariaLabel: item.kind === "node" ? titleOf(item) : item.title || item.kind,
      ...(item.kind === "group" && { zIndex: -2000, style: { pointerEvents: "none" } }),
    };
  }

  private edge({ from, to }: Wire, selected: ReadonlySet<string>): Edge | undefined {
    const [source, target] = [this.nodes.get(from.node), this.nodes.get(to.node)];
    const output = source?.data.shape && outputRow(source.data.shape, from.name)?.port;
    const input = target?.data.shape && inputRow(target.data.shape, to.name)?.port;
    if (!output || !input) return undefined;
    const id = wireId(to);
    const stroke = portColor(output.type === "*" ? input.type : output.type);
    const isOff = [source, target].some((end) => (end.data.item as Node).mode === "mute");
    const isLong =
      Math.abs(target.position.x - source.position.x - source.data.item.width) > LONG_WIRE;
    const isFaint = isLong && !selected.has(from.node) && !selected.has(to.node);
    const fields = {
      source: from.node,
      sourceHandle: output.name,
      selected: selected.has(id),
      className: isOff ? "is-off" : isFaint ? "is-faint" : undefined,
    };
    const old = this.edges.get(id);
    const isSame = Object.entries(fields).every(([key, now]) => old?.[key as keyof Edge] === now);
    if (isSame && old?.style?.stroke === stroke) return old;
    return { id, ...fields, target: to.node, targetHandle: to.name, style: { stroke } };
  }
}

const looksTheSame = (a: Item, b: Item) => a === b || shallow({ ...a, x: b.x, y: b.y }, b);

function handlesOf(shape: Shape, width: number): NodeHandle[] {
  const at = ({ port, anchor }: Row<{ name: string }>, x: number) => {
    return { id: port.name, x: x - 1, y: anchor - 1, width: 2, height: 2 };
  };
  const inputs = shape.inputs.filter(({ port }) => !port.folder);
  return [
    ...inputs.map((row) => ({ ...at(row, 0), type: "target" as const, position: Position.Left })),
    ...shape.outputs.map((row) => {
      return { ...at(row, width), type: "source" as const, position: Position.Right };
    }),
  ];
}
