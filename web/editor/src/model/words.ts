/** Types, titles and values as the page spells them. */

import { stringify } from "../server/json";
import { type Node, sourceOf } from "./graph";

/** "ApplyControlNet" as "Apply ControlNet", and "CLIPEncode" as "CLIP Encode". */
export const spaced = (type: string) =>
  type.replace(/(?<=[a-z])(?<!Free|Uni)(?=[A-Z])(?!Net)|(?<=[A-Z]{2})(?=[A-Z][a-z])/g, " ");

export const titleOf = (node: Node) => node.title || spaced(node.type);

export function inWords(value: unknown): string {
  const source = sourceOf(value);
  if (source) return `${source.node}.${source.name}`;
  return typeof value === "string" ? value : value == null ? "none" : stringify(value);
}
