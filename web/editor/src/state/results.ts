/** Puts the news of runs on the nodes and in the filmstrip. */

import { previewedNode } from "../model/previews";
import * as api from "../server/api";
import type { Message } from "../server/socket";
import type { Job } from "../server/types";
import { quietly, tell } from "./feedback";
import { checkGraph, isUnfinished } from "./running";
import { type Activity, get, type State, set } from "./store";

const REFRESH_MS = 200;

export function hear(message: Message) {
  if (message.type === "status") return void quietly(refreshRuns());
  const run = message.data?.prompt_id;
  if (!get().followed.includes(run)) return;
  switch (message.type) {
    case "execution_start":
      return set({ activity: new Map() });
    case "execution_cached":
      return set({ activity: new Map(message.data.nodes.map((id) => [id, { state: "cached" }])) });
  }
  const { node } = message.data;
  if (message.type === "executing" && !node) quietly(settle(run));
  if (!node) return;
  const mark = (activity: Activity) =>
    set({ activity: new Map(get().activity).set(node, activity) });
  switch (message.type) {
    case "executing":
      goLive({ run, node, preview: get().live?.run === run ? get().live?.preview : undefined });
      return mark({ state: "running" });
    case "progress":
      return mark({ state: "running", progress: message.data.value / message.data.max });
    case "preview":
      return goLive({
        run,
        node,
        preview: { node, url: URL.createObjectURL(message.data.picture) },
      });
    case "executed":
      return set({ shown: new Map(get().shown).set(node, message.data.output) });
    case "sfumato_timing": {
      const { seconds } = message.data;
      return mark(seconds === null ? { state: "cached" } : { state: "done", seconds });
    }
  }
}

function goLive(live: State["live"]) {
  const old = get().live?.preview;
  if (old && old !== live?.preview) URL.revokeObjectURL(old.url);
  set({ live });
}

let isRefreshing = false;
let isStale = false;

/** However busy the queue is, the page asks for it only a few times a second. */
export async function refreshRuns() {
  isStale = true;
  if (isRefreshing) return;
  isRefreshing = true;
  try {
    while (isStale) {
      isStale = false;
      const runs = await api.runs();
      set({ runs });
      // A run that is cancelled while it waits sends no event of its own.
      for (const run of runs.toReversed()) if (!isUnfinished(run)) await settle(run.id);
      await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
    }
  } finally {
    isRefreshing = false;
  }
}

/** Stops following a run if it has ended, or if the server has forgotten it. */
async function settle(run: string) {
  const isFollowed = () => get().followed.includes(run);
  const job = isFollowed() ? await api.ifKnown(api.job(run)) : undefined;
  if (!isFollowed() || (job && isUnfinished(job))) return;
  set({ followed: get().followed.filter((id) => id !== run) });
  if (get().live?.run === run) {
    goLive(undefined);
    set({ activity: new Map([...get().activity].filter(([, { state }]) => state !== "running")) });
  }
  if (job && job.state !== "cancelled") {
    showOutcome(run, job);
    if (job.failure) tell(job.failure.message, "error");
    else if (!Object.keys(job.seconds ?? {}).length && !get().autoRun) {
      tell("Nothing has changed, so every result came from the cache.");
    }
  }
  await checkGraph();
}

export function showOutcome(run: string, job: Job) {
  const activity = new Map<string, Activity>();
  for (const id of job.cached ?? []) activity.set(id, { state: "cached" });
  for (const [id, seconds] of Object.entries(job.seconds ?? {})) {
    activity.set(id, { state: "done", seconds });
  }
  const { node, message } = job.failure ?? {};
  if (node) activity.set(previewedNode(node) ?? node, { state: "failed", failure: message });
  const warnings = new Map<string, string>();
  for (const { node, message } of job.warnings ?? []) {
    warnings.set(node, [warnings.get(node), message].join(" ").trim());
  }
  const shown = new Map([...get().shown, ...Object.entries(job.outputs ?? {})]);
  // The next run may be on the nodes already.
  set({ lastRun: run, shown, warnings, ...(!get().live && { activity }) });
}

/** After a reload or a lost connection. */
export async function catchUp() {
  const { followed, lastRun } = get();
  const last = lastRun && (await api.ifKnown(api.job(lastRun)));
  if (last && lastRun === get().lastRun) showOutcome(lastRun, last);
  for (const run of followed) await settle(run);
  await refreshRuns();
}
