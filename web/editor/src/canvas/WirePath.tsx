import { BaseEdge, type EdgeProps, getBezierPath } from "@xyflow/react";
import { useIsDistant } from "./distance";

/** From afar it lacks the wide, invisible twin that makes a wire easy to click. */
export function WirePath(props: EdgeProps) {
  const [path] = getBezierPath(props);
  if (useIsDistant())
    return <path className="react-flow__edge-path" d={path} style={props.style} />;
  return <BaseEdge path={path} style={props.style} />;
}
