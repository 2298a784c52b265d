/** Checking the graph, and starting and stopping its runs. */

import { toWorkflow } from "../model/document";
import { type Items, randomKey } from "../model/graph";
import { previewedNode, previewId, withPreviews } from "../model/previews";
import { spend, withFreshSeeds } from "../model/seeds";
import * as api from "../server/api";
import { stringify } from "../server/json";
import type { Problem, RunState, Workflow } from "../server/types";
import { quietly, tell } from "./feedback";
import { edit } from "./history";
import { clientId } from "./storage";
import { get, set } from "./store";

export const isUnfinished = ({ state }: { state: RunState }) =>
  state === "waiting" || state === "running";

function runnable(items: Items): Workflow {
  const { graph, catalogue } = get();
  return withPreviews(toWorkflow({ ...graph, items }), items, catalogue);
}

/** What the Run button would send. Automatic runs keep the seeds, so that edits can be compared. */
function nextItems(): Items {
  const { graph, catalogue, spentSeeds, autoRun } = get();
  return autoRun ? graph.items : withFreshSeeds(graph.items, catalogue, spentSeeds);
}

let latestCheck = 0;
let lastSubmitted = "";
/** The submissions that the server has yet to answer. */
const underWay = new Set<Promise<unknown>>();

/** Asks what is wrong and what would run. In auto-run mode, runs it too. */
export async function checkGraph() {
  const mine = ++latestCheck;
  const { graph } = get();
  const workflow = runnable(nextItems());
  const { problems, run } = await api.check({ sfumato: 1, nodes: workflow.nodes });
  if (mine !== latestCheck || graph !== get().graph) return;
  const real = problems.length ? [] : run.filter((id) => previewedNode(id) === undefined);
  set({ check: { problems: problems.filter(isUsers), run: real } });
  if (get().autoRun && !problems.length) await runAutomatically(workflow);
}

const isUsers = ({ node }: Problem) => previewedNode(node ?? "") === undefined;

async function runAutomatically(prompt: Workflow) {
  if (meaningOf(prompt) === lastSubmitted) return;
  quietly(cancelRuns());
  await submit(prompt);
}

/** Equal for two workflows that differ only in titles and drawing. */
function meaningOf({ nodes }: Workflow): string {
  const entries = Object.entries(nodes).map(([id, { title: _, ...node }]) => [id, node]);
  return get().graph.key + stringify(entries);
}

export async function run(options?: Partial<api.Submission>) {
  const { catalogue, spentSeeds } = get();
  edit((items) => withFreshSeeds(items, catalogue, spentSeeds));
  await submit(runnable(get().graph.items), options);
}

/** Runs these nodes and what they need, and nothing else. */
export function runUpTo(ids: string[]) {
  const { nodes } = runnable(get().graph.items);
  const previews = ids.map(previewId).filter((id) => id in nodes);
  return run({ partial_execution_targets: [...ids, ...previews] });
}

async function submit(prompt: Workflow, options?: Partial<api.Submission>) {
  const { graph, catalogue, followed, spentSeeds } = get();
  const id = randomKey();
  lastSubmitted = meaningOf(prompt);
  // Events can arrive before the answer does.
  set({ followed: [...followed, id], spentSeeds: spend(graph.items, catalogue) });
  const answer = api.submit({ prompt, prompt_id: id, client_id: clientId, ...options });
  underWay.add(answer);
  try {
    await answer.finally(() => underWay.delete(answer));
  } catch (error) {
    if (graph.key !== get().graph.key) throw error;
    set({ followed: get().followed.filter((each) => each !== id), spentSeeds });
    if (!(error instanceof api.Refusal) || !error.problems.length) throw error;
    set({ check: { problems: error.problems.filter(isUsers), run: [] } });
    tell(error.message, "error");
  }
}

/** The waiting ones first, so that none of them starts meanwhile. */
export async function cancelRuns() {
  const ids = get().followed.toReversed();
  // The server cannot cancel a run that has not reached it.
  await Promise.allSettled(underWay);
  await Promise.all(ids.map((id) => api.ifKnown(api.cancel(id))));
}
