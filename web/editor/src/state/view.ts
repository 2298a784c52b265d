/** Which part of the canvas is in sight. */

import { getViewportForBounds } from "@xyflow/react";
import { around, centreOf } from "../model/geometry";
import type { Point } from "../model/graph";
import { boxesOf } from "../model/shape";
import { get, set } from "./store";

export const ZOOM = { min: 0.04, max: 2.5 };
const MARGINS = { x: "36px", top: "36px", bottom: "72px" } as const;

const canvas = () => document.querySelector(".canvas") ?? document.body;

/** The viewport that shows these items, or all of them. */
export function viewportFor(ids?: ReadonlySet<string>) {
  const { graph, catalogue } = get();
  const boxes = [...boxesOf(graph.items, catalogue)].filter(([id]) => ids?.has(id) ?? true);
  if (!boxes.length) return { x: 0, y: 0, zoom: 1 };
  const { width, height } = canvas().getBoundingClientRect();
  const bounds = around(boxes.map(([, box]) => box));
  return getViewportForBounds(bounds, width, height, ZOOM.min, 1, MARGINS);
}

export function fitView(ids?: ReadonlySet<string>) {
  const duration = matchMedia("(prefers-reduced-motion)").matches ? 0 : 200;
  get().flow?.setViewport(viewportFor(ids), { duration, interpolate: "linear" });
}

export function reveal(id: string) {
  set({ selected: new Set([id]) });
  fitView(new Set([id]));
}

export function onCanvas(screen: Point): Point {
  const { x, y } = get().flow?.screenToFlowPosition(screen) ?? screen;
  return { x: Math.round(x), y: Math.round(y) };
}

let pointer: Point | undefined;

export function trackPointer(at: Point | undefined) {
  pointer = at;
}

/** Where a new item goes: at the open menu, under the pointer, or near the middle. */
export function dropPoint(): Point {
  const middle = centreOf(canvas().getBoundingClientRect());
  return onCanvas(get().menu?.at ?? pointer ?? { x: middle.x - 120, y: middle.y - 120 });
}

/** Moves the keyboard's focus to an item, once it is drawn. */
export function focusItem(id: string, part = "") {
  const selector = `.react-flow__node[data-id="${CSS.escape(id)}"] ${part}`;
  requestAnimationFrame(() =>
    document.querySelector<HTMLElement>(selector)?.focus({ preventScroll: true }),
  );
}
