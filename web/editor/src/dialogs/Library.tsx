import { FileJson, FilePen } from "lucide-react";
import { type ReactNode, useState } from "react";
import { moment } from "../chrome/format";
import { Tabs } from "../chrome/Tabs";
import * as api from "../server/api";
import { attempt } from "../state/feedback";
import { openDraft, openSaved } from "../state/files";
import { drafts } from "../state/storage";
import { get, openDialog } from "../state/store";
import { Dialog } from "./Dialog";
import { Gallery } from "./Gallery";
import { useAnswer } from "./useAnswer";

type Tab = "examples" | "saved";

const TABS: [Tab, string][] = [
  ["examples", "Examples"],
  ["saved", "Your workflows"],
];

export function Library({ tab }: { tab: Tab }) {
  const header = (
    <Tabs labels={TABS} chosen={tab} onChoose={(tab) => openDialog({ kind: "library", tab })} />
  );
  return (
    <Dialog label="Library" className="library" header={header}>
      {tab === "examples" ? <Gallery /> : <Shelves />}
    </Dialog>
  );
}

function Shelves() {
  const saved = useAnswer(api.savedWorkflows, null);
  const [unsaved] = useState(() => drafts().filter(({ key }) => key !== get().graph.key));
  const shelf = (name: string) =>
    (saved ?? [])
      .filter((each) => each.shelf === name)
      .map((each) => ({ ...each, key: each.name, open: () => openSaved(each) }));
  const fromBrowser = unsaved.map((draft) => {
    return { ...draft, name: draft.workflow.title ?? "Untitled", open: () => openDraft(draft) };
  });
  return (
    <div className="shelves">
      <Shelf title="Saved on the server" icon={<FileJson />} entries={shelf("saved")} />
      <Shelf title="Unsaved drafts in this browser" icon={<FilePen />} entries={fromBrowser} />
      <Shelf title="From ComfyUI" icon={<FileJson />} entries={shelf("comfy")} />
      {saved?.length === 0 && !unsaved.length && (
        <p className="nothing">Workflows that you save will be listed here.</p>
      )}
    </div>
  );
}

interface ShelfProps {
  title: string;
  icon: ReactNode;
  entries: { key: string; name: string; modified: number; open(): unknown }[];
}

function Shelf({ title, icon, entries }: ShelfProps) {
  if (!entries.length) return null;
  return (
    <section>
      <h3>{title}</h3>
      {entries.map((entry) => (
        <button type="button" key={entry.key} onClick={() => attempt(entry.open)}>
          {icon}
          <span>{entry.name}</span>
          <small>{moment(entry.modified)}</small>
        </button>
      ))}
    </section>
  );
}
