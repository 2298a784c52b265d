import { type PointerEvent, useLayoutEffect, useRef } from "react";
import type { Stroke } from "../model/strokes";
import { type Painting, paintLayer, paintStroke, penOf } from "./painting";

const LAYERS = ["paper", "ink", "mask"] as const;

interface Props {
  painting: Painting;
  brush: Omit<Stroke, "points">;
  onStroke(stroke: Stroke): void;
}

/** The stroke in hand goes straight on its canvas, and joins the painting when it ends. */
export function Easel({ painting, brush, onStroke }: Props) {
  const easel = useRef<HTMLDivElement>(null);
  const stroke = useRef<Stroke>(undefined);
  const { width, height, colors } = painting.sheet;
  const shown = colors ?? painting.sheet;

  useLayoutEffect(() => {
    for (const layer of LAYERS) paintLayer(penFor(easel.current, layer), layer, painting);
  }, [painting]);

  function follow(event: PointerEvent<HTMLElement>) {
    const box = event.currentTarget.getBoundingClientRect();
    const [x, y] = [event.clientX - box.x, event.clientY - box.y];
    event.currentTarget.style.setProperty("--pointer", `${x}px ${y}px`);
    if (!stroke.current) return;
    const { layer, points } = stroke.current;
    points.push({ x: tenths((x * width) / box.width), y: tenths((y * height) / box.height) });
    paintStroke(penFor(easel.current, layer), { ...stroke.current, points: points.slice(-2) });
  }

  return (
    <div
      className="easel"
      ref={easel}
      style={{ "--aspect": width / height, "--brush": `${(brush.size / width) * 100}%` }}
      onPointerDown={(event) => {
        if (event.button !== 0) return;
        event.currentTarget.setPointerCapture(event.pointerId);
        stroke.current = { ...brush, points: [] };
        follow(event);
      }}
      onPointerMove={follow}
      onLostPointerCapture={() => {
        if (stroke.current) onStroke(stroke.current);
        stroke.current = undefined;
      }}
    >
      {LAYERS.map((layer) => (
        <canvas key={layer} className={layer} width={shown.width} height={shown.height} />
      ))}
    </div>
  );
}

/** Further digits would only fill the browser's storage. */
const tenths = (value: number) => Math.round(value * 10) / 10;

const penFor = (easel: HTMLElement | null, layer: string) =>
  penOf(easel?.querySelector(`.${layer}`) as HTMLCanvasElement);
