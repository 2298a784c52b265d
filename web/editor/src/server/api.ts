/** The server's routes. Addresses are relative, so the page works under a proxy's prefix. */

import { parse, stringify } from "./json";
import type {
  Check,
  Example,
  Job,
  NodeType,
  Picture,
  Plugin,
  Problem,
  Run,
  SavedWorkflow,
  Workflow,
} from "./types";

export class Refusal extends Error {
  constructor(
    readonly status: number,
    message: string,
    readonly problems: Problem[] = [],
  ) {
    super(message);
  }
}

async function request(path: string, init?: RequestInit): Promise<Response> {
  const response = await fetch(path, init).catch(() => {
    throw new Error("The server cannot be reached. Your work is kept in this browser.");
  });
  if (response.ok) return response;
  // The server then shows its sign-in form, and the work in hand outlasts any reload.
  if (response.status === 401) location.reload();
  const text = await response.text();
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const body = isJson ? parse<{ error?: { message: string }; problems?: Problem[] }>(text) : {};
  throw new Refusal(response.status, body.error?.message ?? text, body.problems);
}

async function json<Answer>(path: string, body?: BodyInit): Promise<Answer> {
  const response = await request(path, body === undefined ? {} : { method: "POST", body });
  return parse(await response.text());
}

export async function catalogue() {
  return new Map(Object.entries(await json<Record<string, NodeType>>("sfumato/nodes")));
}

export const plugins = () => json<Plugin[]>("sfumato/plugins");

/** Reads any file that holds a workflow. The warnings are by node id. */
export const convert = (file: Blob | string) =>
  json<{ workflow: Workflow; warnings: Record<string, string> }>("sfumato/convert?notes=1", file);

export const check = (workflow: Workflow) => json<Check>("sfumato/check", stringify(workflow));

export interface Submission {
  prompt: Workflow;
  prompt_id: string;
  client_id: string;
  front?: boolean;
  partial_execution_targets?: string[];
}

export const submit = (submission: Submission) =>
  json("prompt", stringify({ ...submission, strict: true }));

export const runs = () => json<Run[]>("sfumato/runs");

const jobPath = (id: string) => `sfumato/jobs/${encodeURIComponent(id)}`;

export const job = (id: string) => json<Job>(jobPath(id));

export const jobIfKnown = (id: string) =>
  job(id).catch((error) => {
    if (error instanceof Refusal && error.status === 404) return undefined;
    throw error;
  });

export const cancel = (id: string) => request(`${jobPath(id)}/cancel`, { method: "POST" });

export const examples = () => json<Example[]>("sfumato/examples");

export const firstExample = () => json<Workflow>("sfumato/examples/first");

export const savedWorkflows = () => json<SavedWorkflow[]>("sfumato/library");

const shelfPath = (shelf: string, name: string) =>
  `sfumato/library/${shelf}/${encodeURIComponent(name)}`;

export async function readSaved({ shelf, name }: SavedWorkflow) {
  const response = await request(shelfPath(shelf, name));
  return { content: await response.blob(), version: response.headers.get("ETag") ?? "" };
}

/** Refused with 412 if a file has the name, unless `version` is that file's or "*". */
export async function save(name: string, workflow: Workflow, version?: string) {
  const response = await request(shelfPath("saved", name), {
    method: "PUT",
    body: stringify(workflow, 2),
    headers: version ? { "If-Match": version } : {},
  });
  return response.headers.get("ETag") ?? "";
}

function store(route: string, fields: Record<string, string | Blob>) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) form.set(name, value);
  return json<{ name: string }>(route, form).then(({ name }) => name);
}

/**
 * Stores a picture in the input folder, and gives its name there. The server gives it the opacity
 * of `alpha`, since a canvas would forget the colours of transparent pixels.
 */
export async function upload(image: File, alpha?: Blob): Promise<string> {
  if (!alpha) return store("upload/image", { image });
  const filename = await store("upload/image", { image, type: "temp" });
  const original_ref = stringify({ filename, subfolder: "", type: "temp" });
  return store("upload/mask", { image: new File([alpha], image.name), original_ref });
}

export const inputPicture = (name: string): Picture => ({
  filename: name,
  subfolder: "",
  type: "input",
});

export const pictureUrl = (picture: Picture, options: { channel?: "rgb" | "a" } = {}) =>
  `view?${new URLSearchParams({ ...picture, ...options })}`;

export const download = async (url: string) => (await request(url)).blob();
