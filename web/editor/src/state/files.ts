/** Opening and saving workflows, and taking in whatever is dropped or pasted. */

import { fromWorkflow, toWorkflow } from "../model/document";
import { nodeAt, type Point, type Port } from "../model/graph";
import { pictureInput } from "../model/shape";
import * as api from "../server/api";
import { stringify } from "../server/json";
import type { SavedWorkflow, Workflow } from "../server/types";
import { refreshCatalogue } from "./catalogue";
import { addNode, setValue } from "./editing";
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

export function openDraft({ workflow, key }: Draft) {
  open(workflow);
  set({ graph: { ...get().graph, key } });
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
  const current = get().graph;
  const about = { ...current.about, title: current.about.title || name };
  const graph = current.about.title ? current : { ...current, about };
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

export function chooseFile(accept: string): Promise<File | undefined> {
  const input = Object.assign(document.createElement("input"), { type: "file", accept });
  return new Promise((resolve) => {
    input.onchange = input.oncancel = () => resolve(input.files?.[0]);
    input.click();
  });
}

export async function uploadTo(input: Port, picture: File, alpha?: Blob) {
  setValue(input, await api.upload(picture, alpha));
  await refreshCatalogue();
}

/** The input of this node that takes a picture file, if it has one. */
export function pictureSlot(id: string | undefined): Port | undefined {
  const { graph, catalogue } = get();
  const type = catalogue.get(nodeAt(graph.items, id ?? "")?.type ?? "");
  const port = type && pictureInput(type);
  return id !== undefined && port ? { node: id, name: port.name } : undefined;
}

/** A picture goes into `slot`, or opens the workflow that it carries, or becomes a new node. */
export async function receive(file: File, at: Point, slot?: Port) {
  const isPicture = file.type.startsWith("image/");
  if (isPicture && slot) return uploadTo(slot, file);
  try {
    await openFile(file, file.name);
  } catch (error) {
    if (!isPicture || !(error instanceof api.Refusal)) throw error;
    await addPicture(file, at);
  }
}

export async function addPicture(file: File, at: Point) {
  addNode("LoadImage", at, undefined, { image: await api.upload(file) });
  await refreshCatalogue();
}
