import type { Box, Point } from "./graph";

export const centreOf = (box: Box): Point => ({
  x: box.x + box.width / 2,
  y: box.y + box.height / 2,
});

export const holds = (box: Box, { x, y }: Point) =>
  x >= box.x && x <= box.x + box.width && y >= box.y && y <= box.y + box.height;

export const overlap = (a: Box, b: Box) =>
  a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

export function around(boxes: readonly Box[]): Box {
  if (!boxes.length) return { x: 0, y: 0, width: 0, height: 0 };
  const least = (edge: (box: Box) => number) =>
    boxes.reduce((found, box) => Math.min(found, edge(box)), Infinity);
  const [x, y] = [least((box) => box.x), least((box) => box.y)];
  const width = -least((box) => -box.x - box.width) - x;
  const height = -least((box) => -box.y - box.height) - y;
  return { x, y, width, height };
}

/** A group's rectangle for these members, with room for its title. */
export function frame(members: readonly Box[]): Box {
  const { x, y, width, height } = around(members);
  return { x: x - 20, y: y - 52, width: width + 40, height: height + 72 };
}

/** What a group holds: each smaller item whose top edge has its middle inside the group. */
export function membersOf(group: Box, boxes: ReadonlyMap<string, Box>): string[] {
  const isMember = (box: Box) =>
    box.width * box.height < group.width * group.height &&
    holds(group, { x: centreOf(box).x, y: box.y });
  return [...boxes].filter(([, box]) => isMember(box)).map(([id]) => id);
}
