import {
  Brush,
  Eraser,
  LoaderCircle,
  File as Paper,
  Redo2,
  Trash2,
  Undo2,
  VenetianMask,
} from "lucide-react";
import { type KeyboardEvent, type ReactNode, useMemo, useState } from "react";
import { IconButton } from "../chrome/Buttons";
import { Tabs } from "../chrome/Tabs";
import type { Port } from "../model/graph";
import type { Layer } from "../model/strokes";
import type { Picture } from "../server/types";
import { commands } from "../state/commands";
import { attempt } from "../state/feedback";
import { chordOf } from "../state/keyboard";
import { putInto } from "../state/pictures";
import { keepStrokes } from "../state/storage";
import { closeDialog, get } from "../state/store";
import { Dialog } from "./Dialog";
import { Easel } from "./Easel";
import { MASK_COLOR, type Painting, paintingAfter, sheetOf, store } from "./painting";
import { useAnswer } from "./useAnswer";
import { useSteps } from "./useSteps";

const LAYERS: [Layer, ReactNode][] = [
  [
    "ink",
    <>
      <Brush /> Draw
    </>,
  ],
  [
    "mask",
    <>
      <VenetianMask /> Mask
    </>,
  ],
];

export function Painter(props: { input: Port; picture?: Picture; layer: Layer }) {
  const { input, picture } = props;
  const name = picture?.filename ?? "";
  const sheet = useAnswer(sheetOf, picture);
  const { steps, push, undo, redo, undoAll } = useSteps(name);
  const painting = useMemo(() => paintingAfter(steps, sheet), [steps, sheet]);
  const [layer, setLayer] = useState(props.layer);
  const [isErasing, setErasing] = useState(false);
  const [isStoring, setStoring] = useState(false);
  const [ink, setInk] = useState("#000000");
  /** In thousandths of the longer side. */
  const [sizes, setSizes] = useState({ ink: 12, mask: 80 });

  async function apply(done: Painting) {
    const { dialog } = get();
    setStoring(true);
    await putInto(input, store(done)).finally(() => setStoring(false));
    keepStrokes(name, []);
    if (get().dialog === dialog) closeDialog();
  }

  function onKeyDown({ nativeEvent }: KeyboardEvent) {
    const chord = chordOf(nativeEvent);
    if (commands.undo.keys.includes(chord)) undo();
    if (commands.redo.keys.includes(chord)) redo();
  }

  return (
    <Dialog
      label="Painter"
      className="painter"
      header={<Tabs labels={LAYERS} chosen={layer} onChoose={setLayer} />}
      isHeld={steps.length > 0}
      onKeyDown={onKeyDown}
    >
      <div className="stage" inert={isStoring}>
        {painting && (
          <Easel
            painting={painting}
            brush={{
              layer,
              color: isErasing ? undefined : { ink, mask: MASK_COLOR }[layer],
              size: (sizes[layer] * Math.max(painting.sheet.width, painting.sheet.height)) / 1000,
            }}
            onStroke={push}
          />
        )}
      </div>
      <footer inert={isStoring}>
        <IconButton
          icon={Brush}
          label="Brush"
          aria-pressed={!isErasing}
          onClick={() => setErasing(false)}
        />
        <IconButton
          icon={Eraser}
          label="Eraser"
          aria-pressed={isErasing}
          onClick={() => setErasing(true)}
        />
        <input
          type="range"
          aria-label="Brush size"
          min={2}
          max={200}
          value={sizes[layer]}
          onChange={({ target }) => setSizes({ ...sizes, [layer]: target.valueAsNumber })}
        />
        {layer === "ink" && (
          <input
            type="color"
            aria-label="Ink"
            value={ink}
            onChange={({ target }) => setInk(target.value)}
          />
        )}
        <hr />
        <IconButton icon={Undo2} label="Undo" onClick={undo} />
        <IconButton icon={Redo2} label="Redo" onClick={redo} />
        <IconButton icon={Trash2} label="Remove all strokes" onClick={undoAll} />
        <button type="button" className="button" onClick={() => push("blank")}>
          <Paper /> Blank sheet
        </button>
        <button
          type="button"
          className="button is-primary"
          onClick={() => painting && attempt(() => apply(painting))}
        >
          {isStoring && <LoaderCircle />} Use this picture
        </button>
      </footer>
    </Dialog>
  );
}
