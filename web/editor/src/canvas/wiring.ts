/** Dragging wires. */

import type { Connection, Edge, OnConnectEnd, OnConnectStart } from "@xyflow/react";
import type { MouseEvent as ReactMouseEvent } from "react";
import { flushSync } from "react-dom";
import { nodeAt, type Port, sourceOf, type Wire } from "../model/graph";
import { endsFor, joined, type LooseWire, looseWire, objection } from "../model/links";
import { connect, setValue } from "../state/editing";
import { tell } from "../state/feedback";
import { endGesture } from "../state/history";
import { get, openDialog, set } from "../state/store";
import { onCanvas } from "../state/view";

const GESTURE = "wire";

/** The input whose wire the pointer has hold of. */
let lifted: Port | undefined;

/** Pressing on a linked input picks up its wire, by handing the press to the wire's output. */
export function liftWire(event: ReactMouseEvent, input: Port, source: Port) {
  if (event.button !== 0) return;
  flushSync(() => set({ held: source.node }));
  const address = `[data-nodeid="${CSS.escape(source.node)}"][data-handleid="${CSS.escape(source.name)}"]`;
  const output = document.querySelector(`.source${address}`);
  if (!output) return;
  event.stopPropagation();
  lifted = input;
  addEventListener("click", dropLifted, { once: true, capture: true });
  output.dispatchEvent(new MouseEvent("mousedown", event.nativeEvent));
}

function dropLifted() {
  lifted = undefined;
  set({ held: undefined });
}

const wireOf = (connection: Connection | Edge): Wire => ({
  from: { node: connection.source, name: connection.sourceHandle ?? "" },
  to: { node: connection.target, name: connection.targetHandle ?? "" },
});

export const isValidConnection = (connection: Connection | Edge) =>
  !objection(wireOf(connection), get().graph.items, get().catalogue);

export const onConnectStart: OnConnectStart = () => {
  if (lifted) setValue(lifted, undefined, GESTURE);
};

export const onConnectEnd: OnConnectEnd = (event, { fromHandle, toHandle }) => {
  if (!fromHandle?.id) return;
  const { graph, catalogue } = get();
  const side = fromHandle.type === "source" ? "output" : "input";
  const port = { node: fromHandle.nodeId, name: fromHandle.id };
  const wire = looseWire(port, side, graph.items, catalogue);
  const { clientX: x, clientY: y } =
    "touches" in event ? (event.changedTouches[0] as Touch) : event;
  const under = document.elementFromPoint(x, y);
  const node = under?.closest<HTMLElement>(".react-flow__node-node")?.dataset.id;

  if (toHandle?.id && toHandle.type !== fromHandle.type) {
    connect(joined(wire, { node: toHandle.nodeId, name: toHandle.id }), GESTURE);
  } else if (node !== undefined) {
    const socket = under?.closest(".row")?.querySelector<HTMLElement>("[data-handleid]");
    if (node !== port.node) connectToNode(wire, node, socket?.dataset.handleid);
  } else if (!lifted && under?.closest(".react-flow__pane")) {
    openDialog({ kind: "search", at: onCanvas({ x, y }), wire });
  }
  dropLifted();
  endGesture();
};

/** A wire dropped on a node's body takes that row's port if it fits, or else the best free one. */
function connectToNode(wire: LooseWire, id: string, row?: string) {
  const node = nodeAt(get().graph.items, id);
  const type = get().catalogue.get(node?.type ?? "");
  const ends = type ? endsFor(wire, type) : [];
  const isFree = ({ name }: { name: string }) => !sourceOf(node?.inputs[name]);
  const end =
    ends.find(({ name }) => name === row) ||
    (wire.side === "output" && ends.find(isFree)) ||
    ends[0];
  if (end) connect(joined(wire, { node: id, name: end.name }), GESTURE);
  else tell(`No port of that node fits ${wire.type}.`, "error");
}
