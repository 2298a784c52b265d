import { CircleCheck, Download } from "lucide-react";
import { useId } from "react";
import { portColor, tintOf } from "../canvas/colors";
import { counted } from "../chrome/format";
import { fromWorkflow } from "../model/document";
import { around, centreOf } from "../model/geometry";
import { wiresOf } from "../model/graph";
import { boxesOf, inputRow, outputRow } from "../model/shape";
import * as api from "../server/api";
import type { Example, Workflow } from "../server/types";
import { open } from "../state/files";
import { get } from "../state/store";
import { useAnswer } from "./useAnswer";

/** A small workflow is drawn at the scale of a usual one. */
const MIN_SKETCH_WIDTH = 1500;

export function Gallery() {
  const examples = useAnswer(api.examples, null);
  return (
    <div className="gallery">
      {examples?.map(({ name, workflow, missing }) => (
        <article key={name}>
          <button type="button" onClick={() => open(workflow, name)}>
            <Sketch workflow={workflow} />
            <h3>{workflow.title ?? name}</h3>
            <p>{workflow.description}</p>
          </button>
          <Needs missing={missing} />
        </article>
      ))}
    </div>
  );
}

function Needs({ missing }: Pick<Example, "missing">) {
  const id = useId();
  if (!missing.length) {
    return (
      <div className="needs is-ready">
        <CircleCheck /> Ready to run
      </div>
    );
  }
  return (
    <>
      <button type="button" className="needs" popoverTarget={id}>
        <Download /> Needs {counted(missing.length, "file")}
      </button>
      <div id={id} popover="auto" className="floating">
        {missing.map(({ name, folder, command }) => (
          <p key={name}>
            <strong>{name}</strong>
            {command ? "Download it with this command:" : "Put it in this folder:"}
            <code>{command ?? folder}</code>
          </p>
        ))}
      </div>
    </>
  );
}

/** The workflow in miniature. */
function Sketch({ workflow }: { workflow: Workflow }) {
  const { items } = fromWorkflow(workflow, get().catalogue);
  const boxes = boxesOf(items, get().catalogue);
  const bounds = around([...boxes.values()]);
  const width = Math.max(bounds.width, MIN_SKETCH_WIDTH);
  const viewBox = [centreOf(bounds).x - width / 2, bounds.y, width, bounds.height].join(" ");
  const wires = wiresOf(items).map(({ from, to }) => {
    const [a, b] = [boxes.get(from.node), boxes.get(to.node)];
    const output = a?.shape && outputRow(a.shape, from.name);
    const input = b?.shape && inputRow(b.shape, to.name);
    if (!output || !input) return null;
    const [x1, y1, x2, y2] = [a.x + a.width, a.y + output.anchor, b.x, b.y + input.anchor];
    const curve = `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`;
    return <path key={`${to.node}.${to.name}`} d={curve} stroke={portColor(output.port.type)} />;
  });
  return (
    <svg className="sketch" viewBox={viewBox} aria-hidden="true">
      {wires}
      {[...boxes].map(([id, { shape, ...box }]) => {
        return shape && <rect key={id} {...box} rx={24} style={{ "--tint": tintOf(shape.type) }} />;
      })}
    </svg>
  );
}
