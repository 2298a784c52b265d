import { Brush, Eraser, Redo2, File as Sheet, Undo2, VenetianMask } from "lucide-react";
import { type KeyboardEvent, useEffect, useState } from "react";
import { IconButton } from "../chrome/Buttons";
import type { Port } from "../model/graph";
import type { Picture } from "../server/types";
import { commands } from "../state/commands";
import { attempt } from "../state/feedback";
import { uploadTo } from "../state/files";
import { chordOf } from "../state/keyboard";
import { closeDialog } from "../state/store";
import { Dialog } from "./Dialog";
import { Easel } from "./Easel";
import { BLANK, flattened, type Layer, MASK_COLOR, type Painting, paintingOf } from "./painting";

const LAYERS = [
  { layer: "ink", label: "Draw", Icon: Brush },
  { layer: "mask", label: "Mask", Icon: VenetianMask },
] as const;

export function Painter(props: { input: Port; picture?: Picture; layer: Layer }) {
  const { input, picture } = props;
  const { painting, isChanged, setVersions, push, undo, redo } = useVersions();
  const [layer, setLayer] = useState(props.layer);
  const [isErasing, setErasing] = useState(false);
  const [ink, setInk] = useState("#000000");
  /** In thousandths of the longer side. */
  const [sizes, setSizes] = useState({ ink: 12, mask: 80 });

  useEffect(() => {
    const loading = picture ? paintingOf(picture).catch(() => BLANK) : Promise.resolve(BLANK);
    loading.then((first) => setVersions({ list: [first], at: 0 }));
  }, [picture, setVersions]);

  async function use(done: Painting) {
    const { colors, alpha } = await flattened(done);
    const stem = done.colors && picture?.filename.match(/([^/]*?)(-painted.*|\.\w+)?$/)?.[1];
    await uploadTo(input, new File([colors], stem ? `${stem}-painted.png` : "drawing.png"), alpha);
    closeDialog();
  }

  function onKeyDown({ nativeEvent }: KeyboardEvent) {
    const chord = chordOf(nativeEvent);
    if (commands.undo.keys.includes(chord)) undo();
    if (commands.redo.keys.includes(chord)) redo();
  }

  const header = (
    <div role="tablist">
      {LAYERS.map((each) => (
        <button
          type="button"
          role="tab"
          key={each.layer}
          aria-selected={each.layer === layer}
          onClick={() => setLayer(each.layer)}
        >
          <each.Icon /> {each.label}
        </button>
      ))}
    </div>
  );
  return (
    <Dialog
      label="Painter"
      className="painter"
      header={header}
      isHeld={isChanged}
      onKeyDown={onKeyDown}
    >
      <div className="stage">
        {painting && (
          <Easel
            painting={painting}
            brush={{
              layer,
              color: isErasing ? undefined : { ink, mask: MASK_COLOR }[layer],
              size: (sizes[layer] * Math.max(painting.width, painting.height)) / 1000,
            }}
            onStroke={(stroke) => push({ ...painting, strokes: [...painting.strokes, stroke] })}
          />
        )}
      </div>
      <footer>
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
        <button type="button" className="button" onClick={() => push({ ...BLANK })}>
          <Sheet /> Blank sheet
        </button>
        <button
          type="button"
          className="button is-primary"
          onClick={() => painting && attempt(() => use(painting))}
        >
          Use this picture
        </button>
      </footer>
    </Dialog>
  );
}

function useVersions() {
  const [{ list, at }, setVersions] = useState({ list: [] as Painting[], at: 0 });
  return {
    painting: list[at],
    isChanged: at > 0,
    setVersions,
    push: (next: Painting) => setVersions({ list: [...list.slice(0, at + 1), next], at: at + 1 }),
    undo: () => setVersions({ list, at: Math.max(at - 1, 0) }),
    redo: () => setVersions({ list, at: Math.min(at + 1, list.length - 1) }),
  };
}
