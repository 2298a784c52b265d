/** The workflow being edited. It is never changed in place, so undoing is keeping the old one. */

import type { Mode } from "../server/types";

export interface Point {
  x: number;
  y: number;
}

export interface Box extends Point {
  width: number;
  height: number;
}

export const SEED_MODES = ["fixed", "randomize", "increment", "decrement"] as const;
export type SeedMode = (typeof SEED_MODES)[number];

export interface Node extends Point {
  kind: "node";
  type: string;
  title?: string;
  mode?: Mode;
  inputs: Readonly<Record<string, unknown>>;
  width: number;
  collapsed?: boolean;
  /** Shows the inputs that a long node folds away. */
  expanded?: boolean;
  /** Shows the picture that the node makes. */
  preview?: boolean;
  seeds?: Readonly<Record<string, SeedMode>>;
}

export interface Note extends Box {
  kind: "note";
  title?: string;
  text: string;
}

export interface Group extends Box {
  kind: "group";
  title: string;
  color?: string;
}

export type Item = Node | Note | Group;
export type Items = ReadonlyMap<string, Item>;

export interface Graph {
  items: Items;
  /** The file's other fields, such as its title. */
  about: { $schema?: string; title?: string; description?: string };
  /** Tells one opened workflow from another, through all of its edits. */
  key: string;
}

/** One end of a wire. */
export interface Port {
  node: string;
  name: string;
}

export interface Wire {
  from: Port;
  to: Port;
}

export const linkTo = ({ node, name }: Port) => ({ from: `${node}.${name}` });

/** Where an input's value comes from, if it is a link. A node's id may hold dots. */
export function sourceOf(value: unknown): Port | undefined {
  const from = (value as { from?: unknown } | null | undefined)?.from;
  if (typeof from !== "string") return undefined;
  const dot = from.lastIndexOf(".");
  return { node: from.slice(0, dot), name: from.slice(dot + 1) };
}

export function nodeAt(items: Items, id: string): Node | undefined {
  const item = items.get(id);
  return item?.kind === "node" ? item : undefined;
}

export function nodesOf(items: Items): [string, Node][] {
  return [...items].filter((entry): entry is [string, Node] => entry[1].kind === "node");
}

export function wiresInto(id: string, node: Node): Wire[] {
  return Object.entries(node.inputs).flatMap(([name, value]) => {
    const from = sourceOf(value);
    return from ? [{ from, to: { node: id, name } }] : [];
  });
}

export function wiresOf(items: Items): Wire[] {
  const wires = nodesOf(items).flatMap(([id, node]) => wiresInto(id, node));
  return wires.filter(({ from }) => nodeAt(items, from.node));
}

/** `wanted`, or the first of `wanted_2`, `wanted_3`... that is free. */
export function freeId(wanted: string, taken: { has(id: string): boolean }): string {
  const stem = wanted.replace(/_\d+$/, "");
  let id = wanted;
  for (let count = 2; taken.has(id); count++) id = `${stem}_${count}`;
  return id;
}

export const randomKey = () => crypto.getRandomValues(new BigUint64Array(2)).join("-");
