/** What the server sends and takes, under its own names. */

export interface InputPort {
  name: string;
  type: string;
  required: boolean;
  default: unknown;
  help: string;
  range: Range | null;
  choices: unknown[] | null;
  folder: string | null;
  widget: string | null;
  takes_literal: boolean;
}

export interface Range {
  low: number | bigint | null;
  high: number | bigint | null;
  step: number | null;
}

export interface OutputPort {
  name: string;
  type: string;
  help: string;
}

export interface NodeType {
  description: string;
  category: string;
  is_output: boolean;
  inputs: InputPort[];
  outputs: OutputPort[];
  /** ComfyUI's other names for it, each with the inputs that it sets. */
  aliases?: Record<string, Record<string, unknown>>;
}

export type Catalogue = ReadonlyMap<string, NodeType>;

export type Mode = "mute" | "bypass";

export interface NodeEntry {
  type: string;
  title?: string;
  mode?: Mode;
  inputs?: Record<string, unknown>;
}

/** A workflow file. The server does not look inside the drawing, so it may hold anything. */
export interface Workflow {
  sfumato: 1;
  $schema?: string;
  title?: string;
  description?: string;
  nodes: Record<string, NodeEntry>;
  layout?: Record<string, unknown>;
  notes?: unknown[];
  groups?: unknown[];
}

export interface Problem {
  code: string;
  message: string;
  node: string | null;
  input: string | null;
}

export interface Check {
  problems: Problem[];
  run: string[];
}

export interface Picture {
  filename: string;
  subfolder: string;
  type: string;
}

/** What a node showed, by kind. */
export interface Shown {
  images?: Picture[];
  text?: unknown[];
}

export type RunState = "waiting" | "running" | "succeeded" | "failed" | "cancelled";

export interface Run {
  id: string;
  state: RunState;
  title: string | null;
  seconds: number | null;
  failure: string | null;
  pictures: Picture[];
}

export interface Job {
  state: RunState;
  workflow: Workflow;
  failure?: { message: string; node: string | null; traceback: string[] } | null;
  warnings?: { node: string; message: string }[];
  outputs?: Record<string, Shown>;
  cached?: string[];
  seconds?: Record<string, number>;
}

export interface Plugin {
  name: string;
  state: "loading" | "loaded" | "failed" | "skipped";
  error: string | null;
}

export interface Example {
  name: string;
  workflow: Workflow;
  missing: { name: string; folder: string; command: string | null }[];
}

export interface SavedWorkflow {
  name: string;
  shelf: "saved" | "comfy";
  modified: number;
}
