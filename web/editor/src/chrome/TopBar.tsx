import { ChevronDown, Keyboard, Moon, Play, Square, Sun, WifiOff } from "lucide-react";
import { commands, perform } from "../state/commands";
import { endGesture, replaceGraph } from "../state/history";
import { get, useStore } from "../state/store";
import { CommandButton, hintFor } from "./Buttons";
import { counted } from "./format";
import { menuUnder } from "./Menu";

export function TopBar() {
  const theme = useStore((state) => state.theme);
  const isOnline = useStore((state) => state.isOnline);
  const { blank, saved, open, save, saveAs, download, refresh, examples } = commands;
  const fileMenu = menuUnder([[blank, saved, open], [save, saveAs, download], [refresh]]);
  return (
    <header className="top-bar">
      <nav>
        <h1>
          <img src="assets/icon.svg" alt="" /> Sfumato
        </h1>
        <button type="button" className="button" aria-haspopup="menu" onClick={fileMenu}>
          File <ChevronDown />
        </button>
        <button type="button" className="button" onClick={() => perform(examples)}>
          Examples
        </button>
      </nav>
      <WorkflowTitle />
      <div className="run-controls">
        {!isOnline && (
          <span className="offline" role="status">
            <WifiOff /> Reconnecting
          </span>
        )}
        <CommandButton command={commands.shortcuts} icon={Keyboard} />
        <CommandButton command={commands.theme} icon={theme === "dark" ? Sun : Moon} />
        <RunControls />
      </div>
    </header>
  );
}

function WorkflowTitle() {
  const title = useStore((state) => state.graph.about.title ?? "");
  const description = useStore((state) => state.graph.about.description);
  const isEdited = useStore(({ graph, untouched }) => graph.key !== "" && graph !== untouched);
  function rename(text: string) {
    const { graph } = get();
    replaceGraph({ ...graph, about: { ...graph.about, title: text || undefined } }, "title");
  }
  return (
    <div className="workflow-title" title={description}>
      <title>{title ? `${title} · Sfumato` : "Sfumato"}</title>
      <input
        aria-label="Workflow title"
        placeholder="Untitled"
        value={title}
        onChange={({ target }) => rename(target.value)}
        onBlur={endGesture}
      />
      {isEdited && <small>Edited</small>}
    </div>
  );
}

function RunControls() {
  const autoRun = useStore((state) => state.autoRun);
  const isBusy = useStore((state) => state.followed.length > 0);
  const due = useStore(({ check }) => check.run.length);
  return (
    <>
      <label className="button" title={commands.autoRun.label}>
        Auto-run
        <input type="checkbox" checked={autoRun} onChange={() => perform(commands.autoRun)} />
      </label>
      <CommandButton command={commands.cancel} icon={Square} disabled={!isBusy} />
      <button
        type="button"
        className="button is-primary run"
        aria-label="Run"
        title={hintFor(commands.run)}
        onClick={() => perform(commands.run)}
      >
        <Play /> {isBusy ? "Queue" : "Run"}
        {due > 0 && !isBusy && <small>{counted(due, "node")}</small>}
      </button>
    </>
  );
}
