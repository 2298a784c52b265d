/** What the search box can offer. */

import { portColor, tintOf } from "../canvas/colors";
import { nodesOf, type Point, spaced, titleOf } from "../model/graph";
import { endsFor, joined, type LooseWire, objection } from "../model/links";
import type { NodeType } from "../server/types";
import { perform, SECTIONS } from "../state/commands";
import { addNode, connect } from "../state/editing";
import { get } from "../state/store";

export interface Offer {
  id: string;
  label: string;
  detail: string;
  category: string;
  tint?: string;
  keys?: string;
  take(): void;
}

/** What most workflows are made of comes first, until something is typed. */
const COMMON = [
  "KSampler",
  "LoadCheckpoint",
  "CLIPEncode",
  "Annotator",
  "ApplyControlNet",
  "ControlNetLoader",
  "LoadImage",
  "EmptyLatentImage",
  "VAEDecode",
  "SaveImage",
  "PreviewImage",
];

export function newNodes(at: Point, wire?: LooseWire): Offer[] {
  const rank = ([name, type]: [string, NodeType]) => {
    const isExact = !wire || endsFor(wire, type)[0]?.type === wire.type;
    return (isExact ? 0 : 100) + (COMMON.includes(name) ? COMMON.indexOf(name) : COMMON.length);
  };
  return [...get().catalogue]
    .filter(([, type]) => !wire || endsFor(wire, type).length)
    .sort((a, b) => rank(a) - rank(b) || a[0].localeCompare(b[0]))
    .map(([name, type]) => ({
      id: `node ${name}`,
      label: spaced(name),
      detail: type.description.split("\n\n")[0] ?? "",
      category: type.category.replaceAll("_", " "),
      tint: tintOf(type),
      take: () => addNode(name, at, wire),
    }));
}

/** The ports on the canvas that a wire could end at, for linking without a pointer. */
export function existingPorts(loose: LooseWire): Offer[] {
  const { graph, catalogue } = get();
  return nodesOf(graph.items).flatMap(([id, node]) => {
    const type = catalogue.get(node.type);
    return (type ? endsFor(loose, type) : []).flatMap((end) => {
      const wire = joined(loose, { node: id, name: end.name });
      if (objection(wire, graph.items, catalogue)) return [];
      const words = { label: `${titleOf(node)} · ${end.name}`, detail: id, category: "link" };
      const tint = portColor(end.type);
      return { id: `port ${id}.${end.name}`, ...words, tint, take: () => connect(wire) };
    });
  });
}

export function commandOffers(): Offer[] {
  return Object.values(SECTIONS)
    .flat()
    .filter((command) => !command.needsSelection || get().selected.size)
    .map((command) => ({
      id: `command ${command.label}`,
      label: command.label,
      detail: "",
      category: "command",
      keys: command.keys?.[0],
      take: () => perform(command),
    }));
}
