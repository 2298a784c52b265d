import { NodeResizeControl } from "@xyflow/react";
import { endGesture } from "../state/history";

/** The corner by which an item is resized. */
export function Grip({ minWidth, direction }: { minWidth: number; direction?: "horizontal" }) {
  return (
    <NodeResizeControl
      className="grip"
      minWidth={minWidth}
      minHeight={direction ? 0 : 80}
      resizeDirection={direction}
      autoScale={false}
      onResizeEnd={endGesture}
    />
  );
}
