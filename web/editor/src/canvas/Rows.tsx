import { Handle, Position, useConnection } from "@xyflow/react";
import { X } from "lucide-react";
import type { KeyboardEvent } from "react";
import { type Node, type Port, sourceOf } from "../model/graph";
import { fits, type LooseWire, looseWire } from "../model/links";
import { hasWidget, type Row } from "../model/shape";
import { inWords } from "../model/words";
import type { InputPort, OutputPort, Problem } from "../server/types";
import { setValue } from "../state/editing";
import { get, openDialog } from "../state/store";
import { onCanvas } from "../state/view";
import { Widget } from "../widgets/Widget";
import { portColor } from "./colors";
import { liftWire } from "./wiring";

const labelOf = (name: string) => name.replaceAll("_", " ");

export function OutputRow({ id, row }: { id: string; row: Row<OutputPort> }) {
  const { port, top, height } = row;
  return (
    <div className="row output" style={{ top, height }} title={helpFor(port)}>
      <span>{labelOf(port.name)}</span>
      <Socket port={{ node: id, name: port.name }} side="output" type={port.type} row={row} />
    </div>
  );
}

interface InputProps {
  id: string;
  node: Node;
  row: Row<InputPort>;
  problem?: Problem;
}

export function InputRow({ id, node, row, problem }: InputProps) {
  const { port, top, height } = row;
  const input = { node: id, name: port.name };
  const value = node.inputs[port.name];
  const source = sourceOf(value);
  const isField = hasWidget(port);
  return (
    <div
      className={isField ? "row widget" : "row input"}
      style={{ top, height }}
      title={problem?.message ?? helpFor(port)}
      data-problem={problem && true}
      data-linked={source && true}
    >
      {!port.folder && (
        <Socket port={input} side="input" type={port.type} row={row} source={source} />
      )}
      {!isField || node.collapsed ? (
        <span>
          {labelOf(port.name)}
          {value != null && !source && `: ${inWords(value)}`}
        </span>
      ) : source || port.type === "UNKNOWN" ? (
        <div className="field is-fixed">
          <span className="label">{labelOf(port.name)}</span>
          <span className="value">{inWords(value)}</span>
          <button
            type="button"
            className="nodrag"
            aria-label={`Clear ${port.name}`}
            onClick={() => setValue(input, undefined)}
          >
            <X />
          </button>
        </div>
      ) : (
        <Widget input={input} port={port} node={node} label={labelOf(port.name)} />
      )}
    </div>
  );
}

function Socket({ row, source, ...wire }: LooseWire & { row: Row<unknown>; source?: Port }) {
  const { port, side, type } = wire;
  const fit = useConnection(({ fromHandle }) => {
    if (!fromHandle?.id || (fromHandle.type === "source") === (side === "output")) return undefined;
    const held = { node: fromHandle.nodeId, name: fromHandle.id };
    const other = side === "input" ? "output" : "input";
    const { type: heldType } = looseWire(held, other, get().graph.items, get().catalogue);
    return side === "input" ? fits(heldType, type) : fits(type, heldType);
  });

  function onKeyDown(event: KeyboardEvent) {
    if (event.key === "Enter" && !event.ctrlKey && !event.metaKey && !event.altKey) {
      const { x, y } = onCanvas(event.currentTarget.getBoundingClientRect());
      const at = { x: x + (side === "input" ? -60 : 80), y };
      openDialog({ kind: "search", at, wire, offersExisting: true });
    } else if (source && ["Delete", "Backspace"].includes(event.key)) {
      setValue(port, undefined);
    } else return;
    event.preventDefault();
    event.stopPropagation();
  }

  return (
    <Handle
      id={port.name}
      type={side === "input" ? "target" : "source"}
      position={side === "input" ? Position.Left : Position.Right}
      style={{ top: row.anchor - row.top, color: portColor(type) }}
      data-fits={fit}
      role="button"
      tabIndex={0}
      aria-label={`${port.name} ${side}`}
      onKeyDown={onKeyDown}
      onMouseDownCapture={source && ((event) => liftWire(event, port, source))}
    />
  );
}

function helpFor(port: InputPort | OutputPort): string {
  const { low, high } = ("range" in port && port.range) || {};
  const bounds = low != null && high != null ? `, ${low} to ${high}` : "";
  return `${port.name} (${port.type}${bounds})\n${port.help}`.trim();
}
