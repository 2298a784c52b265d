import type { NodeProps } from "@xyflow/react";
import { ChevronDown, ChevronUp } from "lucide-react";
import { memo } from "react";
import { useShallow } from "zustand/shallow";
import type { Node } from "../model/graph";
import { NODE_WIDTH, type Shape } from "../model/shape";
import { spaced, titleOf } from "../model/words";
import { change } from "../state/editing";
import { useStore } from "../state/store";
import { tintOf } from "./colors";
import { useIsDistant } from "./distance";
import type { Element } from "./elements";
import { Grip } from "./Grip";
import { NodeFooter } from "./NodeFooter";
import { NodePicture, PictureTools } from "./NodePicture";
import { InputRow, OutputRow } from "./Rows";
import { Status } from "./Status";
import { Title } from "./Title";

/** An id such as "negative" tells two nodes of a type apart. "7" or "ksampler_2" adds nothing. */
const tellsMore = (id: string, { type }: Node) =>
  !type.toLowerCase().includes(id.toLowerCase().replace(/[^a-z]/g, ""));

export const NodeCard = ({ id, data }: NodeProps<Element<Node>>) => (
  <Card id={id} node={data.item} shape={data.shape as Shape} />
);

/** It does not hear of its position, so dragging does not draw it again. */
const Card = memo(({ id, node, shape }: { id: string; node: Node; shape: Shape }) => {
  const isDistant = useIsDistant();
  const state = useStore((store) => store.activity.get(id)?.state);
  const problems = useStore(
    useShallow((store) => store.check.problems.filter((problem) => problem.node === id)),
  );
  const look = {
    className: "node",
    style: { "--tint": tintOf(shape.type) },
    "data-mode": node.mode,
    "data-state": problems.length ? "failed" : state,
    "data-unknown": !shape.isKnown || undefined,
  };
  if (isDistant) {
    return (
      <div {...look} data-distant>
        {titleOf(node)}
      </div>
    );
  }
  return (
    <div {...look} data-collapsed={node.collapsed}>
      <header title={`${node.type} · ${id}\n${shape.type.description}`}>
        <Title
          id={id}
          title={node.title}
          fallback={spaced(node.type)}
          aside={tellsMore(id, node) ? id : undefined}
        />
        <Status id={id} mode={node.mode} />
      </header>
      {shape.outputs.map((row) => (
        <OutputRow key={row.port.name} id={id} row={row} />
      ))}
      {shape.inputs.map((row) => (
        <InputRow
          key={row.port.name}
          id={id}
          node={node}
          row={row}
          problem={problems.find(({ input }) => input === row.port.name)}
        />
      ))}
      {shape.more && (
        <button
          type="button"
          className="more nodrag"
          style={{ top: shape.more.top }}
          onClick={() => change(id, { expanded: !node.expanded || undefined })}
        >
          {node.expanded ? "Fewer settings" : `${shape.more.hidden} more settings`}
          {node.expanded ? <ChevronUp /> : <ChevronDown />}
        </button>
      )}
      {shape.picture && <NodePicture id={id} node={node} type={shape.type} {...shape.picture} />}
      {shape.tools && <PictureTools id={id} node={node} type={shape.type} {...shape.tools} />}
      <NodeFooter id={id} problems={problems} />
      <Grip minWidth={NODE_WIDTH} direction="horizontal" />
    </div>
  );
});
