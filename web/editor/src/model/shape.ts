/** A node's rows and size, worked out and not measured, so that layout needs no page. */

import type { Catalogue, InputPort, NodeType, OutputPort } from "../server/types";
import { type Box, type Item, type Items, type Node, sourceOf, wiresOf } from "./graph";

export const NODE_WIDTH = 240;
const HEIGHTS = { header: 36, port: 24, field: 30, more: 24, tools: 28, margin: 6 };
const MAX_UNFOLDED = 9;

export interface Row<Port> {
  port: Port;
  top: number;
  height: number;
  /** The height at which a wire meets the node. */
  anchor: number;
}

export interface Shape {
  type: NodeType;
  isKnown: boolean;
  inputs: Row<InputPort>[];
  outputs: Row<OutputPort>[];
  /** The row that folds and unfolds a long node. */
  more?: { top: number; hidden: number };
  picture?: { top: number; height: number };
  /** The buttons that put a picture in. */
  tools?: { top: number };
  height: number;
}

export const hasWidget = (port: InputPort) =>
  port.takes_literal && port.type !== "*" && port.widget !== "socket";

const showsResults = (type: NodeType) =>
  type.is_output && type.inputs.some((port) => port.type === "IMAGE");

export const defaultWidth = (type?: NodeType) => (type && showsResults(type) ? 340 : NODE_WIDTH);

export const pictureInput = (type: NodeType) => type.inputs.find((port) => port.folder === "input");

export const pictureOutput = (type: NodeType) => type.outputs.find((port) => port.type === "IMAGE");

/** Annotators show their result unless told not to. Other nodes do when asked. */
export const showsPreview = (node: Node, type: NodeType) =>
  pictureOutput(type) !== undefined && (node.preview ?? type.category === "control");

/** `linked` names the outputs in use, which is all that is known of an unknown type's. */
export function shapeOf(node: Node, catalogue: Catalogue, linked: readonly string[] = []): Shape {
  const known = catalogue.get(node.type);
  const type = withStrayInputs(known ?? placeholder(linked), node);
  const shape = { type, isKnown: known !== undefined };
  if (node.collapsed) {
    const row = <Port>(port: Port) => ({ port, top: 0, height: 0, anchor: HEIGHTS.header / 2 });
    const rows = { inputs: type.inputs.map(row), outputs: type.outputs.map(row) };
    return { ...shape, ...rows, height: HEIGHTS.header };
  }

  let bottom = HEIGHTS.header + HEIGHTS.margin;
  const stack = <Port>(port: Port, height: number): Row<Port> => {
    const top = bottom;
    bottom += height;
    return { port, top, height, anchor: top + Math.min(height, HEIGHTS.field) / 2 };
  };
  const folded = foldedInputs(node, type);
  const shown = type.inputs.filter((port) => node.expanded || !folded.includes(port));

  // Sockets and outputs stand side by side, above the widgets.
  const start = bottom;
  const outputs = type.outputs.map((port) => stack(port, HEIGHTS.port));
  const outputsEnd = bottom;
  bottom = start;
  const sockets = shown.filter((port) => !hasWidget(port)).map((port) => stack(port, HEIGHTS.port));
  bottom = Math.max(bottom, outputsEnd);
  const widgets = shown.filter(hasWidget).map((port) => {
    const isText = port.widget === "multiline" && !sourceOf(node.inputs[port.name]);
    return stack(port, isText ? textHeight(node.inputs[port.name], node.width) : HEIGHTS.field);
  });

  const more = folded.length ? { ...stack(null, HEIGHTS.more), hidden: folded.length } : undefined;
  const aspect = showsResults(type) ? 1 : 0.8;
  const hasPicture = showsResults(type) || pictureInput(type) || showsPreview(node, type);
  const picture = hasPicture ? stack(null, Math.round((node.width - 10) * aspect)) : undefined;
  const tools = pictureInput(type) && stack(null, HEIGHTS.tools);
  const inputs = [...sockets, ...widgets];
  return { ...shape, inputs, outputs, more, picture, tools, height: bottom + HEIGHTS.margin };
}

/** The outputs in use of each node whose type is unknown. */
export function unknownOutputs(items: Items, catalogue: Catalogue): Map<string, string[]> {
  const outputs = new Map<string, string[]>();
  for (const { from } of wiresOf(items)) {
    if (catalogue.has((items.get(from.node) as Node).type)) continue;
    outputs.set(from.node, [...new Set(outputs.get(from.node)).add(from.name)].sort());
  }
  return outputs;
}

/** Every item's rectangle, with the shape if it is a node. */
export function boxesOf(items: Items, catalogue: Catalogue) {
  const linked = unknownOutputs(items, catalogue);
  const measure = (id: string, item: Item): Box & { shape?: Shape } => {
    const { x, y, width } = item;
    if (item.kind !== "node") return { x, y, width, height: item.height };
    const shape = shapeOf(item, catalogue, linked.get(id));
    return { x, y, width, height: shape.height, shape };
  };
  return new Map([...items].map(([id, item]) => [id, measure(id, item)]));
}

/** A link names an output, or gives its position. */
export function outputRow(shape: Shape, name: string): Row<OutputPort> | undefined {
  return shape.outputs.find(({ port }) => port.name === name) ?? shape.outputs[Number(name)];
}

export const inputRow = (shape: Shape, name: string) =>
  shape.inputs.find(({ port }) => port.name === name);

/** From 3 to 12 lines, at a typical width of letters. Any more scroll. */
function textHeight(text: unknown, width: number): number {
  const perLine = (width - 32) / 6.6;
  const paragraphs = typeof text === "string" ? text.split("\n") : [];
  const lines = paragraphs.reduce((sum, { length }) => sum + (Math.ceil(length / perLine) || 1), 0);
  return 18 * (Math.min(Math.max(lines, 3), 12) + 1);
}

function placeholder(linked: readonly string[]): NodeType {
  const outputs = linked.map((name) => ({ name, type: "*", help: "" }));
  return { description: "", category: "", is_output: false, inputs: [], outputs };
}

/** Inputs that the type does not have stay in sight, and in the file. */
function withStrayInputs(type: NodeType, node: Node): NodeType {
  const blank = { default: null, help: "", range: null, choices: null, folder: null, widget: null };
  const strays = Object.entries(node.inputs)
    .filter(([name]) => !type.inputs.some((port) => port.name === name))
    .map(([name, value]) => {
      const kind = sourceOf(value) ? "*" : "UNKNOWN";
      return { ...blank, name, type: kind, required: false, takes_literal: true };
    });
  return strays.length ? { ...type, inputs: [...type.inputs, ...strays] } : type;
}

/**
 * A node with many settings shows the first, those that the workflow gives, and those whose help
 * starts with the first one's value, as in "canny, hed: ...".
 */
function foldedInputs(node: Node, type: NodeType): InputPort[] {
  const [first, ...others] = type.inputs.filter(hasWidget);
  if (!first || others.length < MAX_UNFOLDED) return [];
  const choice = String(node.inputs[first.name] ?? first.default);
  const isWanted = (port: InputPort) =>
    port === first ||
    port.required ||
    port.name in node.inputs ||
    port.help.split(":")[0]?.split(", ").includes(choice);
  return type.inputs.filter((port) => !isWanted(port));
}
