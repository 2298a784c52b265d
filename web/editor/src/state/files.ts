/** Opening and saving workflows. */

import { fromWorkflow, toWorkflow } from "../model/document";
import * as api from "../server/api";
import { stringify } from "../server/json";
import type { SavedWorkflow, Workflow } from "../server/types";
import { tell } from "./feedback";
import { replaceGraph } from "./history";
import { showOutcome } from "./results";
import { type Draft, keepWork } from "./storage";
import { closeDialog, get, openDialog, set } from "./store";

/** The workflow that it replaces is one undo away, and stays among the drafts if unsaved. */
export function open(workflow: Workflow, fallbackTitle?: string) {
  keepWork();
  const graph = fromWorkflow({ title: fallbackTitle, ...workflow }, get().catalogue);
  replaceGraph(graph);
  set({ untouched: graph });
  closeDialog();
}

export const openBlank = () => open({ sfumato: 1, nodes: {} });

export function openDraft(draft: Draft) {
  open(draft.workflow);
  set({ untouched: undefined });
  keepWork(draft);
}

export async function openFile(content: Blob, name: string) {
  const { workflow, warnings } = await api.convert(content);
  open(workflow, name.replace(/\.\w+$/, ""));
  set({ warnings: new Map(Object.entries(warnings)) });
}

export async function openSaved(saved: SavedWorkflow) {
  const { content, version } = await api.readSaved(saved);
  await openFile(content, `${saved.name}.json`);
  if (saved.shelf === "saved") set({ file: { key: get().graph.key, name: saved.name, version } });
}

export async function restoreRun(id: string) {
  const job = await api.job(id);
  open(job.workflow);
  if (job.state === "succeeded") showOutcome(id, job);
}

export async function save() {
  const { graph, file } = get();
  if (file?.key !== graph.key || !(await saveAs(file.name, file.version))) {
    openDialog({ kind: "save" });
  }
}

/** False if that would replace a file other than `version` of it. */
export async function saveAs(name: string, version?: string): Promise<boolean> {
  const { graph: current, file: known } = get();
  // The title is all that the page shows of the name, so a new name becomes the title.
  const isRenamed = known?.key !== current.key || known.name !== name;
  const graph = isRenamed ? { ...current, about: { ...current.about, title: name } } : current;
  try {
    const file = {
      key: graph.key,
      name,
      version: await api.save(name, toWorkflow(graph), version),
    };
    set({ file, untouched: graph, ...(get().graph === current && { graph }) });
  } catch (error) {
    if (error instanceof api.Refusal && error.status === 412) return false;
    throw error;
  }
  tell(`Saved as “${name}”.`);
  return true;
}

export function downloadWorkflow() {
  const { graph } = get();
  const text = `${stringify(toWorkflow(graph), 2)}\n`;
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  const download = `${graph.about.title || "workflow"}.json`;
  Object.assign(document.createElement("a"), { href, download }).click();
  URL.revokeObjectURL(href);
}
