/** Everything that a key, a menu or the search box can do. The keys are ComfyUI's. */

import { nodesOf } from "../model/graph";
import { refreshCatalogue } from "./catalogue";
import { chooseFile, receive } from "./drops";
import * as editing from "./editing";
import { attempt } from "./feedback";
import * as files from "./files";
import { redo, undo } from "./history";
import { cancelRuns, run, runUpTo } from "./running";
import { keepPreferences } from "./storage";
import { get, openDialog, set } from "./store";
import { dropPoint, fitView } from "./view";

export interface Command {
  label: string;
  /** As "Ctrl+Shift+Z". Ctrl stands for Command too. */
  keys?: string[];
  /** The keys work even while typing in a field. */
  isGlobal?: boolean;
  needsSelection?: boolean;
  act(): unknown;
}

const running = {
  run: { label: "Run", keys: ["Ctrl+Enter"], isGlobal: true, act: () => run() },
  runFirst: {
    label: "Run first",
    keys: ["Ctrl+Shift+Enter"],
    isGlobal: true,
    act: () => run({ front: true }),
  },
  runSelection: {
    label: "Run up to here",
    keys: ["Alt+Enter"],
    needsSelection: true,
    act: () => runUpTo(nodesOf(editing.selection()).map(([id]) => id)),
  },
  cancel: { label: "Cancel", keys: ["Ctrl+Alt+Enter"], isGlobal: true, act: cancelRuns },
  autoRun: { label: "Run after each edit", act: () => set({ autoRun: !get().autoRun }) },
} satisfies Record<string, Command>;

const file = {
  blank: { label: "New workflow", act: files.openBlank },
  examples: { label: "Examples", keys: ["E"], act: () => showLibrary("examples") },
  saved: { label: "Saved workflows", keys: ["W"], act: () => showLibrary("saved") },
  open: { label: "Open from disk", keys: ["Ctrl+O"], isGlobal: true, act: openFromDisk },
  save: { label: "Save", keys: ["Ctrl+S"], isGlobal: true, act: files.save },
  saveAs: {
    label: "Save as",
    keys: ["Ctrl+Shift+S"],
    isGlobal: true,
    act: () => openDialog({ kind: "save" }),
  },
  download: { label: "Download", act: files.downloadWorkflow },
  refresh: { label: "Refresh model lists", keys: ["R"], act: refreshCatalogue },
} satisfies Record<string, Command>;

const onSelection = (label: string, keys: string[], act: () => unknown): Command => {
  return { label, keys, needsSelection: true, act };
};

const edit = {
  add: {
    label: "Add a node",
    keys: ["/", "Ctrl+K"],
    act: () => openDialog({ kind: "search", at: dropPoint() }),
  },
  note: { label: "Add a note", keys: ["N"], act: editing.addNote },
  group: { label: "Add a group", keys: ["Ctrl+G"], act: editing.addGroup },
  undo: { label: "Undo", keys: ["Ctrl+Z"], act: undo },
  redo: { label: "Redo", keys: ["Ctrl+Y", "Ctrl+Shift+Z"], act: redo },
  all: {
    label: "Select all",
    keys: ["Ctrl+A"],
    act: () => editing.select(get().graph.items.keys()),
  },
  none: onSelection("Select nothing", ["Escape"], () => editing.select([])),
  arrange: { label: "Tidy the layout", keys: ["L"], act: editing.arrange },
  rename: onSelection("Rename", ["F2"], () =>
    set({ renaming: [...editing.selection().keys()][0] }),
  ),
  duplicate: onSelection("Duplicate", ["Ctrl+D"], editing.duplicate),
  mute: onSelection("Mute", ["Ctrl+M"], () => editing.toggleMode("mute")),
  bypass: onSelection("Bypass", ["Ctrl+B"], () => editing.toggleMode("bypass")),
  collapse: onSelection("Collapse", ["Alt+C"], editing.toggleCollapsed),
  preview: onSelection("Show its picture", ["P"], editing.togglePreview),
  remove: onSelection("Delete", ["Delete", "Backspace"], editing.removeSelection),
} satisfies Record<string, Command>;

const view = {
  fit: {
    label: "Fit to the window",
    keys: ["."],
    act: () => fitView(editing.selection().size ? get().selected : undefined),
  },
  zoomIn: { label: "Zoom in", keys: ["Alt+="], act: () => get().flow?.zoomIn() },
  zoomOut: { label: "Zoom out", keys: ["Alt+-"], act: () => get().flow?.zoomOut() },
  runs: {
    label: "Queue and history",
    keys: ["Q", "H"],
    act: () => prefer({ showsRuns: !get().showsRuns }),
  },
  theme: {
    label: "Switch light and dark",
    act: () => prefer({ theme: get().theme === "dark" ? "light" : "dark" }),
  },
  shortcuts: { label: "Shortcuts", keys: ["?"], act: () => openDialog({ kind: "shortcuts" }) },
} satisfies Record<string, Command>;

export const SECTIONS: Record<string, Command[]> = {
  Run: Object.values(running),
  File: Object.values(file),
  Edit: Object.values(edit),
  View: Object.values(view),
};

export const commands = { ...running, ...file, ...edit, ...view };

export function perform(command: Command) {
  if (!command.needsSelection || get().selected.size) attempt(command.act);
}

const showLibrary = (tab: "examples" | "saved") => openDialog({ kind: "library", tab });

function prefer(chosen: Parameters<typeof keepPreferences>[0]) {
  set(chosen);
  keepPreferences(chosen);
}

async function openFromDisk() {
  const chosen = await chooseFile(".json,image/*");
  if (chosen) await receive([chosen], dropPoint());
}
