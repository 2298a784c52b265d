/** What the browser keeps: this tab's work for a reload, and unsaved drafts for any later visit. */

import { toWorkflow } from "../model/document";
import { randomKey } from "../model/graph";
import type { Numeric } from "../model/numbers";
import { parse, stringify } from "../server/json";
import type { Workflow } from "../server/types";
import { tell } from "./feedback";
import { get, type State } from "./store";

const MAX_DRAFTS = 20;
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
    Pick<State, "file" | "followed" | "lastRun"> & {
      isEdited: boolean;
      spentSeeds: [string, Numeric][];
    };
  drafts: Draft[];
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

export const clientId = read(sessionStorage, "client") ?? randomKey();
write(sessionStorage, "client", clientId);

export const preferences = () => read(localStorage, "preferences") ?? {};

export const keepPreferences = (chosen: Stored["preferences"]) =>
  write(localStorage, "preferences", { ...preferences(), ...chosen });

/** A new tab starts from the latest tab's work, as a draft of its own. */
export function lastSession() {
  const latest = read(localStorage, "session");
  return (
    read(sessionStorage, "session") ?? (latest && { ...latest, key: randomKey(), followed: [] })
  );
}

export const drafts = () => read(localStorage, "drafts") ?? [];

export function keepWork() {
  const { graph, untouched, file, followed, lastRun, spentSeeds } = get();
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
    spentSeeds: [...spentSeeds],
  };

  const text = stringify(draft.workflow);
  const kept = drafts().filter(
    ({ key, workflow }) => key !== graph.key && stringify(workflow) !== text,
  );
  if (isEdited && graph.items.size) kept.unshift(draft);
  let count = Math.min(kept.length, MAX_DRAFTS);
  while (!write(localStorage, "drafts", kept.slice(0, count)) && count > 1) count--;
  write(localStorage, "session", session);
  if (!write(sessionStorage, "session", session)) {
    tell("This workflow is too large for the browser to keep. Save it before you leave.", "error");
  }
}
