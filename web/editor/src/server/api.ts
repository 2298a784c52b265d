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

/** Undefined in place of a 404. */
export const ifKnown = <Answer>(answer: Promise<Answer>) =>
  answer.catch((error) => {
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

/** Stores a picture in the input folder, and gives its name there. */
export const upload = (image: File) => store("upload/image", { image });

export async function uploadTemporary(image: File): Promise<Picture> {
  const filename = await store("upload/image", { image, type: "temp" });
  return { filename, subfolder: "", type: "temp" };
}

/** Stores a copy of `original` under the ink, with the opacity and the name of `alpha`. */
export const paintOver = (original: Picture, alpha: File, ink?: Blob) =>
  store("upload/mask", { image: alpha, original_ref: stringify(original), ...(ink && { ink }) });

export const inputPicture = (name: string): Picture => ({
  filename: name,
  subfolder: "",
  type: "input",
});

/** A picture larger than `max_side` comes reduced, and any in a format that browsers show. */
export function pictureUrl(
  picture: Picture,
  options: { channel?: "rgb" | "a"; max_side?: number } = {},
) {
  const fields = Object.entries({ ...picture, ...options }).filter(
    ([, value]) => value !== undefined,
  );
  return `view?${new URLSearchParams(fields.map(([name, value]) => [name, String(value)]))}`;
}

/** One size for nodes and strips alike, so that each picture is reduced and fetched once. */
export const thumbnailUrl = (picture: Picture) => pictureUrl(picture, { max_side: 1024 });

export const download = async (url: string) => (await request(url)).blob();

/** With the size of the picture itself. */
export async function reducedColors(picture: Picture, max_side: number) {
  const response = await request(pictureUrl(picture, { channel: "rgb", max_side }));
  const header = response.headers.get("X-Picture") ?? "";
  const { width, height, alpha } = parse<{ width: number; height: number; alpha: boolean }>(header);
  return { width, height, hasAlpha: alpha, content: await response.blob() };
}
