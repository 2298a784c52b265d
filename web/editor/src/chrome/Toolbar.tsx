import { Panel } from "@xyflow/react";
import { Group, History, Maximize, Network, Plus, Redo2, StickyNote, Undo2 } from "lucide-react";
import { memo } from "react";
import { commands, perform } from "../state/commands";
import { useStore } from "../state/store";
import { CommandButton, hintFor } from "./Buttons";

export const Toolbar = memo(() => {
  const canUndo = useStore((state) => state.past.length > 0);
  const canRedo = useStore((state) => state.future.length > 0);
  const showsRuns = useStore((state) => state.showsRuns);
  return (
    <Panel position="bottom-center" className="toolbar floating">
      <button
        type="button"
        className="button"
        title={hintFor(commands.add)}
        onClick={() => perform(commands.add)}
      >
        <Plus /> Add node
      </button>
      <CommandButton command={commands.note} icon={StickyNote} />
      <CommandButton command={commands.group} icon={Group} />
      <hr />
      <CommandButton command={commands.undo} icon={Undo2} disabled={!canUndo} />
      <CommandButton command={commands.redo} icon={Redo2} disabled={!canRedo} />
      <hr />
      <CommandButton command={commands.arrange} icon={Network} />
      <CommandButton command={commands.fit} icon={Maximize} />
      <CommandButton command={commands.runs} icon={History} aria-pressed={showsRuns} />
    </Panel>
  );
});
