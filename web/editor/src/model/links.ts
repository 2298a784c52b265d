/** Which outputs may feed which inputs. The server has the last word; this answers at once. */

import type { Catalogue, InputPort, NodeType, OutputPort } from "../server/types";
import { type Items, nodeAt, type Port, type Wire, wiresInto } from "./graph";
import { hasWidget } from "./shape";

/** A wire that has only one of its ends yet. */
export interface LooseWire {
  port: Port;
  side: "input" | "output";
  type: string;
}

export function fits(given: string, wanted: string): boolean {
  if (given === "*" || wanted === "*" || (given === "INT" && wanted === "FLOAT")) return true;
  return given.split(",").some((type) => wanted.split(",").includes(type));
}

export function looseWire(port: Port, side: LooseWire["side"], items: Items, types: Catalogue) {
  return { port, side, type: describe(port, side, items, types)?.type ?? "*" };
}

/** Why a wire cannot be made, if it cannot. */
export function objection({ from, to }: Wire, items: Items, types: Catalogue): string | undefined {
  const given = describe(from, "output", items, types)?.type ?? "*";
  const wanted = describe(to, "input", items, types)?.type ?? "*";
  if (!fits(given, wanted)) return `${to.name} takes ${wanted}, but ${from.name} gives ${given}.`;
  if (ancestry(items, from.node).has(to.node)) return "That link would make a cycle.";
  return undefined;
}

/** The ports of a type that a loose wire could end at, the likeliest first. */
export function endsFor(loose: LooseWire, type: NodeType): (InputPort | OutputPort)[] {
  const ends =
    loose.side === "input"
      ? type.outputs.filter((port) => fits(port.type, loose.type))
      : type.inputs.filter((port) => !port.folder && fits(loose.type, port.type));
  const distance = (port: InputPort | OutputPort) =>
    (port.type === loose.type ? 0 : 4) +
    (port.name === loose.port.name ? 0 : 2) +
    ("required" in port && hasWidget(port) ? 1 : 0);
  return ends.sort((a, b) => distance(a) - distance(b));
}

export const joined = ({ port, side }: LooseWire, other: Port): Wire =>
  side === "output" ? { from: port, to: other } : { from: other, to: port };

/** A node and all that it needs. */
function ancestry(items: Items, start: string): Set<string> {
  const found = new Set([start]);
  for (const id of found) {
    const node = nodeAt(items, id);
    for (const { from } of node ? wiresInto(id, node) : []) found.add(from.node);
  }
  return found;
}

function describe(port: Port, side: LooseWire["side"], items: Items, types: Catalogue) {
  const type = types.get(nodeAt(items, port.node)?.type ?? "");
  return type?.[`${side}s`].find(({ name }) => name === port.name);
}
