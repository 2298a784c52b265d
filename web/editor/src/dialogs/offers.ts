/** What the search box can offer. */

import { portColor, tintOf } from "../canvas/colors";
import { nodeAt, nodesOf, type Point, type Port } from "../model/graph";
import { endsFor, joined, type LooseWire, objection } from "../model/links";
import type { Searchable } from "../model/search";
import { spaced, titleOf } from "../model/words";
import { inputPicture, pictureUrl } from "../server/api";
import type { InputPort, NodeType } from "../server/types";
import { type Command, commands, perform } from "../state/commands";
import { addNode, connect, setValue } from "../state/editing";
import { get } from "../state/store";

export interface Offer extends Searchable {
  category?: string;
  tint?: string;
  /** A picture's address. */
  icon?: string;
  keys?: string;
  isCurrent?: boolean;
  take(): void;
}

/** What most workflows are made of comes first. */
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

/** The types that could take the wire, if there is one, the likeliest first. */
function typesFor(wire?: LooseWire): [string, NodeType][] {
  const rank = ([name, type]: [string, NodeType]) => {
    const isExact = !wire || endsFor(wire, type)[0]?.type === wire.type;
    return (isExact ? 0 : 100) + (COMMON.includes(name) ? COMMON.indexOf(name) : COMMON.length);
  };
  return [...get().catalogue]
    .filter(([, type]) => !wire || endsFor(wire, type).length)
    .sort((a, b) => rank(a) - rank(b) || a[0].localeCompare(b[0]));
}

/** Under our names, and under ComfyUI's. */
export function newNodes(at: Point, wire?: LooseWire): Offer[] {
  return typesFor(wire).flatMap(([name, type]) => {
    const look = { category: type.category.replaceAll("_", " "), tint: tintOf(type) };
    const detail = type.description.split("\n\n")[0] ?? "";
    const use = COMMON.includes(name) ? "common" : "usual";
    const others = Object.entries(type.aliases ?? {}).map(
      ([label, inputs]): Offer => ({
        ...look,
        label,
        detail: `Adds ${spaced(name)}. ${detail}`,
        use: "rare",
        take: () => addNode(name, at, wire, inputs),
      }),
    );
    return [
      { ...look, label: spaced(name), detail, use, take: () => addNode(name, at, wire) },
      ...others,
    ];
  });
}

/** Each file, in the likeliest node that loads its kind. */
export function loaders(at: Point, wire?: LooseWire): Offer[] {
  const folders = new Set<string>();
  return typesFor(wire).flatMap(([name, type]) => {
    const port = type.inputs.find(({ folder }) => folder);
    if (!port?.folder || folders.has(port.folder)) return [];
    folders.add(port.folder);
    const look = { category: spaced(name), tint: tintOf(type), detail: "", use: "rare" } as const;
    return (port.choices ?? []).map((file) => {
      const take = () => addNode(name, at, wire, { [port.name]: file });
      return { ...look, label: String(file), take };
    });
  });
}

export function choices(input: Port, port: InputPort): Offer[] {
  const value = nodeAt(get().graph.items, input.node)?.inputs[input.name] ?? port.default;
  return (port.choices ?? []).map((choice) => ({
    label: String(choice),
    detail: "",
    tint: choice === value ? "var(--accent)" : "var(--line)",
    icon:
      port.folder === "input"
        ? pictureUrl(inputPicture(String(choice)), { max_side: 128 })
        : undefined,
    isCurrent: choice === value,
    take: () => setValue(input, choice),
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
      return { ...words, tint, take: () => connect(wire) };
    });
  });
}

export function commandOffers(): Offer[] {
  return Object.values<Command>(commands)
    .filter((command) => !command.needsSelection || get().selected.size)
    .map((command) => ({
      label: command.label,
      detail: "",
      category: "command",
      keys: command.keys?.[0],
      take: () => perform(command),
    }));
}
