import { ReactFlow, SelectionMode, useReactFlowStoreApi } from "@xyflow/react";
import { type MouseEvent, useLayoutEffect, useMemo, useState } from "react";
import { Problems } from "../chrome/Problems";
import { Toolbar } from "../chrome/Toolbar";
import { openDialog, type State, set, useStore } from "../state/store";
import { onCanvas, trackPointer, viewportFor, ZOOM } from "../state/view";
import * as changes from "./changes";
import { Elements } from "./elements";
import { GroupFrame } from "./GroupFrame";
import { showCanvasMenu, showItemMenu } from "./menus";
import { NodeCard } from "./NodeCard";
import { NoteCard } from "./NoteCard";
import { WirePath } from "./WirePath";
import * as wiring from "./wiring";

const NODE_TYPES = { node: NodeCard, note: NoteCard, frame: GroupFrame };
const EDGE_TYPES = { default: WirePath };
const SELECTION_KEYS = ["Control", "Meta", "Shift"];
const PAN_BUTTONS = [0, 1];

const pointOf = (event: MouseEvent) => ({ x: event.clientX, y: event.clientY });

export function Canvas() {
  const items = useStore((state) => state.graph.items);
  const selected = useStore((state) => state.selected);
  const held = useStore((state) => state.held);
  const catalogue = useStore((state) => state.catalogue);
  const elements = useMemo(() => new Elements(catalogue), [catalogue]);
  const [firstViewport] = useState(() => viewportFor());
  return (
    <ReactFlow
      {...elements.of(items, selected, held)}
      nodeTypes={NODE_TYPES}
      edgeTypes={EDGE_TYPES}
      defaultViewport={firstViewport}
      minZoom={ZOOM.min}
      maxZoom={ZOOM.max}
      onInit={keepFlow}
      onNodesChange={changes.onNodesChange}
      onEdgesChange={changes.onEdgesChange}
      onNodeClick={changes.onClick}
      onNodeDragStart={changes.onDragStart}
      onNodeDragStop={changes.onDragStop}
      isValidConnection={wiring.isValidConnection}
      onConnectStart={wiring.onConnectStart}
      onConnectEnd={wiring.onConnectEnd}
      connectOnClick={false}
      onPaneContextMenu={showCanvasMenu}
      onNodeContextMenu={showItemMenu}
      onEdgeContextMenu={showItemMenu}
      onSelectionContextMenu={(event, [first]) => first && showItemMenu(event, first)}
      onDoubleClick={searchAtPointer}
      zoomOnDoubleClick={false}
      onPaneMouseMove={(event) => trackPointer(pointOf(event))}
      onPaneMouseLeave={() => trackPointer(undefined)}
      panOnDrag={PAN_BUTTONS}
      selectionKeyCode={SELECTION_KEYS}
      multiSelectionKeyCode={SELECTION_KEYS}
      selectionMode={SelectionMode.Full}
      deleteKeyCode={null}
      edgesFocusable={false}
      elevateEdgesOnSelect={false}
      onlyRenderVisibleElements
    >
      <NoMeasuring />
      <Toolbar />
      <Problems />
      {items.size === 0 && (
        <p className="canvas-hint">
          Double-click to add a node, or drop in a workflow or a picture.
        </p>
      )}
    </ReactFlow>
  );
}

/** Sizes and ports are given. Measuring would lose those of distant nodes, which draw none. */
function NoMeasuring() {
  const { optionsStore } = useReactFlowStoreApi();
  useLayoutEffect(() => optionsStore.setState({ updateNodeInternals() {} }), [optionsStore]);
  return null;
}

const keepFlow = (flow: State["flow"]) => set({ flow });

function searchAtPointer(event: MouseEvent) {
  if (!(event.target as Element).matches(".react-flow__pane")) return;
  openDialog({ kind: "search", at: onCanvas(pointOf(event)) });
}
