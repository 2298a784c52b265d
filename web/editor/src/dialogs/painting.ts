/** A painting is a picture, ink over it, and a mask. Both layers are replayed from strokes. */

import type { Layer, Step, Stroke } from "../model/strokes";
import * as api from "../server/api";
import type { Picture } from "../server/types";

/** What is painted on. Its bitmaps may be smaller than the picture. */
export interface Sheet {
  width: number;
  height: number;
  /** Without one, the paper is white. */
  picture?: Picture;
  colors?: ImageBitmap;
  /** Transparent where the picture was masked already. */
  alpha?: ImageBitmap;
}

export interface Painting {
  sheet: Sheet;
  strokes: Stroke[];
}

type Pen = CanvasRenderingContext2D;

export const MASK_COLOR = "#ff3d81";
/** The most that the easel shows of a picture, however large it is. */
const EASEL_SIDE = 2048;
const BLANK: Sheet = { width: 512, height: 512 };

/** Blank if there is no such file. */
export async function sheetOf(picture?: Picture): Promise<Sheet> {
  const found = picture && (await api.ifKnown(api.reducedColors(picture, EASEL_SIDE)));
  if (!found) return BLANK;
  const { width, height, content, hasAlpha } = found;
  const alpha = hasAlpha ? await alphaOf(picture, EASEL_SIDE) : undefined;
  return { width, height, picture, colors: await decoded(content), alpha };
}

/** Nodes read a file's numbers as they are, so the browser must not apply its colour profile. */
const decoded = (content: Blob) => createImageBitmap(content, { colorSpaceConversion: "none" });

const alphaOf = async (picture: Picture, max_side?: number) =>
  decoded(await api.download(api.pictureUrl(picture, { channel: "a", max_side })));

/** A blank sheet needs no picture, so it is there even if the picture cannot be read. */
export function paintingAfter(steps: Step[], first?: Sheet): Painting | undefined {
  const start = steps.lastIndexOf("blank") + 1;
  const sheet = start ? BLANK : first;
  return sheet && { sheet, strokes: steps.slice(start) as Stroke[] };
}

export const penOf = (canvas: HTMLCanvasElement) => canvas.getContext("2d") as Pen;

/** The canvas may be of any size. The pen is left ready for further strokes. */
export function paintLayer(pen: Pen, layer: Layer | "paper", { sheet, strokes }: Painting) {
  const { width, height, colors, alpha } = sheet;
  pen.reset();
  if (layer === "paper" && colors) pen.drawImage(colors, 0, 0);
  if (layer === "paper" && !colors) fill(pen, "white");
  if (layer === "mask" && alpha) {
    pen.drawImage(alpha, 0, 0);
    invert(pen);
  }
  pen.scale(pen.canvas.width / width, pen.canvas.height / height);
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

function fill(pen: Pen, color: string) {
  pen.fillStyle = color;
  pen.fillRect(0, 0, pen.canvas.width, pen.canvas.height);
}

/** Makes what is transparent opaque, and the other way round. */
function invert(pen: Pen) {
  pen.globalCompositeOperation = "xor";
  fill(pen, MASK_COLOR);
}

/**
 * Stores it in the input folder at full size, and gives its name. The server joins the layers, since
 * a canvas would forget the colours of transparent pixels, and a photograph need not travel twice.
 */
export async function store({ sheet, strokes }: Painting): Promise<string> {
  const { width, height, picture } = sheet;
  const whole = { ...sheet, alpha: picture && sheet.alpha && (await alphaOf(picture)) };
  const has = (layer: Layer) => strokes.some((stroke) => stroke.layer === layer);
  function png(layer: Layer | "paper", size = { width, height }) {
    const pen = penOf(Object.assign(document.createElement("canvas"), size));
    paintLayer(pen, layer, { sheet: whole, strokes });
    pen.resetTransform();
    if (layer === "mask") invert(pen);
    return new Promise<Blob>((resolve, reject) =>
      pen.canvas.toBlob((blob) => {
        if (blob) resolve(blob);
        else reject(new Error("This picture is too large for the browser. Scale it down."));
      }),
    );
  }

  const stem = picture?.filename.match(/([^/]*?)(-painted.*|\.\w+( \[\w+\])?)?$/)?.[1];
  const name = stem ? `${stem}-painted.png` : "drawing.png";
  const original = picture ?? (await api.uploadTemporary(new File([await png("paper")], name)));
  const alpha = await png("mask", has("mask") || whole.alpha ? undefined : { width: 1, height: 1 });
  return api.paintOver(
    original,
    new File([alpha], name),
    has("ink") ? await png("ink") : undefined,
  );
}
