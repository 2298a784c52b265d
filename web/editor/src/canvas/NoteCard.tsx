import type { NodeProps } from "@xyflow/react";
import type { Note } from "../model/graph";
import { change } from "../state/editing";
import { endGesture } from "../state/history";
import { TextArea } from "../widgets/Text";
import type { Element } from "./elements";
import { Grip } from "./Grip";
import { Title } from "./Title";

export function NoteCard({ id, data: { item } }: NodeProps<Element<Note>>) {
  return (
    <div className="note">
      <Title id={id} title={item.title} fallback="Note" />
      <TextArea
        label="Note"
        value={item.text}
        onChange={(text) => change(id, { text }, `note ${id}`)}
        onBlur={endGesture}
      />
      <Grip minWidth={120} />
    </div>
  );
}
