/** Putting pictures into the nodes that load them. */

import { nodeAt, type Point, type Port } from "../model/graph";
import { NODE_WIDTH, pictureInput } from "../model/shape";
import * as api from "../server/api";
import { refreshCatalogue } from "./catalogue";
import { addNode, setValue } from "./editing";
import { quietly, tell } from "./feedback";
import { get } from "./store";

/** The input of this node that takes a picture file, if it has one. */
export function pictureSlot(id: string | undefined): Port | undefined {
  const { graph, catalogue } = get();
  const type = catalogue.get(nodeAt(graph.items, id ?? "")?.type ?? "");
  const port = type && pictureInput(type);
  return id !== undefined && port ? { node: id, name: port.name } : undefined;
}

/** `stored` gives the picture's name in the input folder. */
export const putInto = (slot: Port, stored: Promise<string>) =>
  whenStored(stored, (name) => setValue(slot, name));

/** A new node for each, side by side. */
export async function addPictures(files: File[], { x, y }: Point) {
  for (const [index, file] of files.entries()) {
    const at = { x: x + index * (NODE_WIDTH + 24), y };
    const add = (image: string) => addNode("LoadImage", at, undefined, { image });
    if (!(await whenStored(api.upload(file), add))) return;
  }
}

/** An upload takes a while, and another workflow may have nodes with the same ids. */
async function whenStored(stored: Promise<string>, use: (name: string) => void) {
  const { key } = get().graph;
  const name = await stored;
  const isStillOpen = key === get().graph.key;
  if (isStillOpen) use(name);
  else tell(`“${name}” is in the input folder. Its workflow is no longer open.`);
  quietly(refreshCatalogue());
  return isStillOpen;
}
