/** What the browser keeps: this tab's work for a reload, and unsaved work for any later visit. */

import { toWorkflow } from "../model/document";
import { randomKey } from "../model/graph";
import type { Numeric } from "../model/numbers";
import type { Step } from "../model/strokes";
import { parse, stringify } from "../server/json";
import type { Workflow } from "../server/types";
import { tell } from "./feedback";
import { get, type State } from "./store";

const MAX_DRAFTS = 20;
const MAX_PAINTINGS = 10;
const PREFIX = "sfumato.1.";

export interface Draft {
  key: string;
  workflow: Workflow;
  modified: number;
}

interface Stored {
  client: string;
  preferences: Partial<Pick<State, "theme" | "showsRuns">>;
  session: Draft &
    Pick<State, "file" | "followed" | "lastRun" | "dialog"> & {
      isEdited: boolean;
      spentSeeds: [string, Numeric][];
    };
  drafts: Draft[];
  /** By the name of the picture that they are on. */
  strokes: [string, Step[]][];
}

function read<Name extends keyof Stored>(storage: Storage, name: Name): Stored[Name] | undefined {
  return parse<Stored[Name] | null>(storage.getItem(PREFIX + name) ?? "null") ?? undefined;
}

function write<Name extends keyof Stored>(storage: Storage, name: Name, value: Stored[Name]) {
  try {
    storage.setItem(PREFIX + name, stringify(value));
    return true;
  } catch {
    return false;
  }
}

/** Leaves out as many of the last entries as the storage has no room for, but never the first. */
function writeList<Name extends "drafts" | "strokes">(name: Name, entries: Stored[Name]): boolean {
  if (write(localStorage, name, entries)) return true;
  return entries.length > 1 && writeList(name, entries.slice(0, -1) as Stored[Name]);
}

export const clientId = read(sessionStorage, "client") ?? randomKey();
write(sessionStorage, "client", clientId);

export const preferences = () => read(localStorage, "preferences") ?? {};

export const keepPreferences = (chosen: Stored["preferences"]) =>
  write(localStorage, "preferences", { ...preferences(), ...chosen });

/** A new tab starts from the latest tab's work. */
export function lastSession() {
  const latest = read(localStorage, "session");
  return (
    read(sessionStorage, "session") ?? (latest && { ...latest, followed: [], dialog: undefined })
  );
}

export const drafts = () => read(localStorage, "drafts") ?? [];

/** `former` is a draft that this graph carries on. It goes, unless another tab has added to it. */
export function keepWork(former?: Draft) {
  const { graph, untouched, file, followed, lastRun, spentSeeds, dialog } = get();
  if (!graph.key) return;
  const draft = { key: graph.key, workflow: toWorkflow(graph), modified: Date.now() };
  const isEdited = graph !== untouched;
  const ownFile = file?.key === graph.key ? file : undefined;
  const session = {
    ...draft,
    file: ownFile,
    followed,
    lastRun,
    isEdited,
    dialog: dialog?.kind === "painter" ? dialog : undefined,
    spentSeeds: [...spentSeeds],
  };

  const text = stringify(draft.workflow);
  const isReplaced = ({ key, modified, workflow }: Draft) =>
    key === graph.key ||
    (key === former?.key && modified === former.modified) ||
    stringify(workflow) === text;
  const kept = drafts().filter((each) => !isReplaced(each));
  if (isEdited && graph.items.size) kept.unshift(draft);
  writeList("drafts", kept.slice(0, MAX_DRAFTS));
  write(localStorage, "session", session);
  if (!write(sessionStorage, "session", session)) {
    tell("This workflow is too large for the browser to keep. Save it before you leave.", "error");
  }
}

const paintings = () => read(localStorage, "strokes") ?? [];

export const unusedStrokes = (picture: string) => new Map(paintings()).get(picture) ?? [];

export function keepStrokes(picture: string, steps: Step[]) {
  const kept = paintings().filter(([name]) => name !== picture);
  if (steps.length) kept.unshift([picture, steps]);
  if (!writeList("strokes", kept.slice(0, MAX_PAINTINGS))) {
    tell("The browser has no room for these strokes. Use the picture before you leave.", "error");
  }
}
