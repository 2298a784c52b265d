/** All that the page knows. Components read it through `useStore`; the files beside this change it. */

import type { ReactFlowInstance } from "@xyflow/react";
import { create } from "zustand";
import type { Graph, Point, Port } from "../model/graph";
import type { LooseWire } from "../model/links";
import type { SpentSeeds } from "../model/seeds";
import type { Layer } from "../model/strokes";
import type { Catalogue, Check, InputPort, Picture, Plugin, Run, Shown } from "../server/types";
import type { Command } from "./commands";

/** What a node did in the latest run. */
export interface Activity {
  state: "running" | "done" | "cached" | "failed";
  seconds?: number;
  /** From 0 to 1. */
  progress?: number;
  failure?: string;
}

export type Dialog =
  | { kind: "search"; at: Point; wire?: LooseWire; offersExisting?: boolean }
  | { kind: "choice"; input: Port; port: InputPort }
  | { kind: "library"; tab: "examples" | "saved" }
  | { kind: "painter"; input: Port; picture?: Picture; layer: Layer }
  | { kind: "viewer"; picture: Picture }
  | { kind: "save" | "shortcuts" };

export interface Toast {
  message: string;
  tone: "plain" | "error";
}

export interface State {
  catalogue: Catalogue;
  brokenPlugins: Plugin[];
  isOnline: boolean;

  graph: Graph;
  past: Graph[];
  future: Graph[];
  /** Further edits of this name join the last one's undo step. */
  gesture?: string;
  /** The graph as it was last opened or saved. */
  untouched?: Graph;
  /** Where on the server the graph with this key is saved. */
  file?: { key: string; name: string; version: string };
  /** The ids of items and wires. */
  selected: ReadonlySet<string>;
  renaming?: string;
  /** A node that is drawn even out of sight, because the pointer holds its wire. */
  held?: string;

  check: Check;
  autoRun: boolean;
  spentSeeds: SpentSeeds;
  runs: Run[];
  /** The unfinished runs whose news goes on this graph's nodes, the oldest first. */
  followed: string[];
  lastRun?: string;
  live?: { run: string; node: string; preview?: { node: string; url: string } };
  activity: ReadonlyMap<string, Activity>;
  shown: ReadonlyMap<string, Shown>;
  warnings: ReadonlyMap<string, string>;

  flow?: Pick<
    ReactFlowInstance,
    "screenToFlowPosition" | "setViewport" | "getViewport" | "zoomIn" | "zoomOut"
  >;
  theme: "light" | "dark";
  showsRuns: boolean;
  dialog?: Dialog;
  menu?: { at: Point; sections: Command[][] };
  toast?: Toast;
}

/** What belongs to one opened workflow, and goes when another takes its place. */
export const NO_RESULTS = {
  check: { problems: [], run: [] },
  spentSeeds: new Map(),
  followed: [],
  lastRun: undefined,
  live: undefined,
  activity: new Map(),
  shown: new Map(),
  warnings: new Map(),
} satisfies Partial<State>;

export const useStore = create<State>(() => ({
  ...NO_RESULTS,
  catalogue: new Map(),
  brokenPlugins: [],
  isOnline: true,
  graph: { items: new Map(), about: {}, key: "" },
  past: [],
  future: [],
  selected: new Set(),
  autoRun: false,
  runs: [],
  theme: matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light",
  showsRuns: true,
}));

export const { getState: get, setState: set } = useStore;

export const openDialog = (dialog: Dialog) => set({ dialog, menu: undefined });

export const closeDialog = () => set({ dialog: undefined });
