/** A painting is a picture, ink over it, and a mask. Both layers are replayed from strokes. */

import type { Point } from "../model/graph";
import { download, pictureUrl } from "../server/api";
import type { Picture } from "../server/types";

export type Layer = "ink" | "mask";

export interface Stroke {
  layer: Layer;
  /** None erases. */
  color?: string;
  size: number;
  points: Point[];
}

export interface Painting {
  width: number;
  height: number;
  /** Without one, the paper is white. */
  colors?: ImageBitmap;
  /** Transparent where the picture was masked already. */
  alpha?: ImageBitmap;
  strokes: Stroke[];
}

export const MASK_COLOR = "#ff3d81";
export const BLANK: Painting = { width: 512, height: 512, strokes: [] };

export async function paintingOf(picture: Picture): Promise<Painting> {
  // Nodes read a file's numbers as they are, so the browser must not apply its colour profile.
  const read = async (channel: "rgb" | "a") =>
    createImageBitmap(await download(pictureUrl(picture, { channel })), {
      colorSpaceConversion: "none",
    });
  const [colors, alpha] = await Promise.all([read("rgb"), read("a")]);
  return { width: colors.width, height: colors.height, colors, alpha, strokes: [] };
}

export const penOf = (canvas: HTMLCanvasElement) => canvas.getContext("2d") as Pen;

type Pen = CanvasRenderingContext2D;

export function paintLayer(pen: Pen, layer: Layer | "paper", painting: Painting) {
  const { width, height, colors, alpha, strokes } = painting;
  pen.reset();
  if (layer === "paper") {
    pen.fillStyle = "white";
    pen.fillRect(0, 0, width, height);
    if (colors) pen.drawImage(colors, 0, 0);
  }
  if (layer === "mask" && alpha) paintInverse(pen, alpha);
  for (const stroke of strokes) if (stroke.layer === layer) paintStroke(pen, stroke);
}

export function paintStroke(pen: Pen, { color, size, points }: Stroke) {
  pen.globalCompositeOperation = color ? "source-over" : "destination-out";
  Object.assign(pen, { strokeStyle: color, lineWidth: size, lineCap: "round", lineJoin: "round" });
  pen.beginPath();
  // The nudge makes a dot of a stroke with one point.
  for (const [index, { x, y }] of points.entries()) {
    if (index === 0) pen.moveTo(x - 0.01, y);
    pen.lineTo(x, y);
  }
  pen.stroke();
}

/** Opaque where `source` is transparent, and the other way round. */
function paintInverse(pen: Pen, source: CanvasImageSource) {
  pen.fillStyle = MASK_COLOR;
  pen.fillRect(0, 0, pen.canvas.width, pen.canvas.height);
  pen.globalCompositeOperation = "destination-out";
  pen.drawImage(source, 0, 0);
}

/** The picture, and its opacity if any of it is masked. */
export async function flattened(painting: Painting): Promise<{ colors: Blob; alpha?: Blob }> {
  const { width, height } = painting;
  const sheet = (layer?: Layer | "paper") => {
    const pen = penOf(Object.assign(document.createElement("canvas"), { width, height }));
    if (layer) paintLayer(pen, layer, painting);
    return pen;
  };
  const png = ({ canvas }: Pen) =>
    new Promise<Blob>((resolve) => canvas.toBlob((blob) => resolve(blob as Blob)));

  const [paper, mask, alpha] = [sheet("paper"), sheet("mask"), sheet()];
  paper.drawImage(sheet("ink").canvas, 0, 0);
  paintInverse(alpha, mask.canvas);
  const isMasked = mask.getImageData(0, 0, width, height).data.some((level) => level > 0);
  return { colors: await png(paper), alpha: isMasked ? await png(alpha) : undefined };
}
