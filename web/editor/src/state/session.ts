/** Starts the page, and keeps the server and the browser's storage abreast of the graph. */

import { fromWorkflow } from "../model/document";
import * as api from "../server/api";
import { listen } from "../server/socket";
import { refreshCatalogue } from "./catalogue";
import { listenToDrops } from "./drops";
import { quietly } from "./feedback";
import { listenToKeyboard } from "./keyboard";
import { catchUp, hear, refreshRuns } from "./results";
import { checkGraph } from "./running";
import { clientId, keepWork, lastSession, preferences } from "./storage";
import { set, useStore } from "./store";

const SETTLE_MS = 200;
const RETRY_MS = 1000;

export async function start() {
  set(preferences());
  try {
    await resume();
  } catch {
    set({ isOnline: false });
    return void setTimeout(start, RETRY_MS);
  }
  listenToKeyboard();
  listenToDrops();
  followEdits();
  // The user may have been away adding a model file or editing a plugin.
  addEventListener("focus", () => quietly(refreshCatalogue()));
  listen(clientId, {
    opened() {
      set({ isOnline: true });
      quietly(catchUp());
      quietly(checkGraph());
      quietly(refreshCatalogue());
    },
    closed() {
      set({ isOnline: false });
      // A socket does not say why it was refused. A request does, if the token has changed.
      quietly(refreshRuns());
    },
    heard: hear,
  });
}

async function resume() {
  const session = lastSession();
  const [catalogue, workflow] = await Promise.all([
    api.catalogue(),
    session?.workflow ?? api.firstExample(),
  ]);
  // It gets a new key, or a duplicated tab would write over the draft of the original.
  const graph = fromWorkflow(workflow, catalogue);
  set({
    catalogue,
    graph,
    untouched: session?.isEdited ? undefined : graph,
    file: session?.file && { ...session.file, key: graph.key },
    followed: session?.followed ?? [],
    lastRun: session?.lastRun,
    spentSeeds: new Map(session?.spentSeeds),
    dialog: session?.dialog,
  });
  if (session) keepWork(session);
}

function followEdits() {
  let timer: number | undefined;
  useStore.subscribe((now, before) => {
    const watched = ["graph", "catalogue", "untouched", "autoRun", "spentSeeds"] as const;
    if (watched.every((field) => now[field] === before[field])) return;
    clearTimeout(timer);
    timer = setTimeout(() => {
      keepWork();
      quietly(checkGraph());
    }, SETTLE_MS);
  });
  addEventListener("pagehide", () => {
    // A number or a title reaches the graph when its field is left.
    document.activeElement?.dispatchEvent(new FocusEvent("focusout", { bubbles: true }));
    keepWork();
  });
}
