import type { NodeProps } from "@xyflow/react";
import type { Group } from "../model/graph";
import type { Element } from "./elements";
import { Grip } from "./Grip";
import { Title } from "./Title";

export function GroupFrame({ id, data: { item } }: NodeProps<Element<Group>>) {
  return (
    <div className="group" style={{ "--tint": item.color }}>
      <Title id={id} title={item.title} fallback="Group" />
      <Grip minWidth={160} />
    </div>
  );
}
