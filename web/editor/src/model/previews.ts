/** A node's own picture comes from a PreviewImage node that is added for the run. */

import type { Catalogue, NodeEntry, Workflow } from "../server/types";
import { type Items, linkTo, nodesOf } from "./graph";
import { hasWidget, pictureOutput, showsPreview } from "./shape";

const SUFFIX = " (preview)";

export const previewId = (id: string) => id + SUFFIX;

/** The node that an added one stands for. */
export const previewedNode = (id: string) =>
  id.endsWith(SUFFIX) ? id.slice(0, -SUFFIX.length) : undefined;

export function withPreviews(workflow: Workflow, items: Items, catalogue: Catalogue): Workflow {
  const added: Record<string, NodeEntry> = {};
  for (const [id, node] of nodesOf(items)) {
    const type = catalogue.get(node.type);
    const output = type && !node.mode && showsPreview(node, type) && pictureOutput(type);
    if (!output) continue;
    // A node that is not wired up yet must not hold back the rest of the workflow.
    const sockets = type.inputs.filter((port) => port.required && !hasWidget(port));
    if (!sockets.every((port) => port.name in node.inputs)) continue;
    const images = linkTo({ node: id, name: output.name });
    added[previewId(id)] = { type: "PreviewImage", inputs: { images } };
  }
  return { ...workflow, nodes: { ...added, ...workflow.nodes } };
}
