/** Keeps the node types and file lists up to date. */

import * as api from "../server/api";
import { stringify } from "../server/json";
import { quietly } from "./feedback";
import { get, set } from "./store";

const POLL_MS = 1000;

let poll: number | undefined;

/** Plugins load in the background, so it asks again until they all have. */
export async function refreshCatalogue() {
  const plugins = await api.plugins();
  const catalogue = await api.catalogue();
  set({ brokenPlugins: plugins.filter(({ state }) => state === "failed") });
  // A new catalogue redraws every node.
  if (stringify([...catalogue]) !== stringify([...get().catalogue])) set({ catalogue });
  clearTimeout(poll);
  if (plugins.some(({ state }) => state === "loading")) {
    poll = setTimeout(() => quietly(refreshCatalogue()), POLL_MS);
  }
}
