import { Keys } from "../chrome/Buttons";
import { SECTIONS } from "../state/commands";
import { Dialog } from "./Dialog";

/** What the browser or the canvas handles, and so is no command. */
const GESTURES = {
  Pointer: [
    { label: "Add a node", keys: ["Double-click"] },
    { label: "Select an area", keys: ["Ctrl+Drag"] },
    { label: "Add to the selection", keys: ["Shift+Click"] },
    { label: "Change a number", keys: ["Drag its label"] },
  ],
  Selection: [
    { label: "Copy", keys: ["Ctrl+C"] },
    { label: "Paste", keys: ["Ctrl+V"] },
    { label: "Paste with incoming links", keys: ["Ctrl+Shift+V"] },
    { label: "Go to the next node or port", keys: ["Tab"] },
    { label: "Select a node, or link a port", keys: ["Enter"] },
    { label: "Move", keys: ["Arrows"] },
    { label: "Weigh a prompt's word", keys: ["Ctrl+Up"] },
  ],
};

export function Shortcuts() {
  return (
    <Dialog label="Shortcuts" className="shortcuts">
      <div>
        {Object.entries({ ...SECTIONS, ...GESTURES }).map(([title, entries]) => (
          <section key={title}>
            <h3>{title}</h3>
            {entries
              .filter(({ keys }) => keys)
              .map(({ label, keys }) => (
                <p key={label}>
                  {label} <Keys keys={keys?.[0]} />
                </p>
              ))}
          </section>
        ))}
      </div>
    </Dialog>
  );
}
