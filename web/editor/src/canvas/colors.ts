/** Hues for port types. The common ones are near to ComfyUI's; a plugin's come from its name. */

import type { NodeType } from "../server/types";

const HUES = new Map([
  ["MODEL", 300],
  ["CLIP", 95],
  ["VAE", 22],
  ["CONDITIONING", 60],
  ["LATENT", 340],
  ["IMAGE", 245],
  ["MASK", 145],
  ["CONTROL_NET", 180],
]);
const PLAIN = ["*", "INT", "FLOAT", "STRING", "BOOLEAN", "UNKNOWN"];

export function portColor(type: string): string {
  if (PLAIN.includes(type)) return "var(--plain-port)";
  const hue = HUES.get(type) ?? [...type].reduce((sum, c) => (sum * 31 + c.charCodeAt(0)) % 360, 0);
  return `oklch(var(--port-tone) ${hue})`;
}

/** A node wears the colour of what it makes, or else of what it takes. */
export const tintOf = ({ outputs, inputs }: NodeType) =>
  portColor((outputs[0] ?? inputs[0])?.type ?? "*");

export const GROUP_COLORS = {
  Grey: undefined,
  Blue: "#4c8ddf",
  Green: "#4fa56b",
  Amber: "#d9a034",
  Rose: "#d9637f",
  Violet: "#8d6fe0",
};
