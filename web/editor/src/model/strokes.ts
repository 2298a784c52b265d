/** What the painter records. Points and sizes are in the picture's own pixels. */

import type { Point } from "./graph";

export type Layer = "ink" | "mask";

export interface Stroke {
  layer: Layer;
  /** None erases. */
  color?: string;
  size: number;
  points: Point[];
}

/** "blank" starts again on a blank sheet. */
export type Step = Stroke | "blank";
