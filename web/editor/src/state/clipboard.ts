/** Nodes travel as workflow JSON, so they can be pasted into another tab, or a text editor. */

import { fromWorkflow, toWorkflow } from "../model/document";
import * as api from "../server/api";
import { stringify } from "../server/json";
import { insert, removeSelection, selection } from "./editing";
import { addPicture, pictureSlot, uploadTo } from "./files";
import { get } from "./store";
import { dropPoint } from "./view";

export function copy(event: ClipboardEvent) {
  const items = selection();
  if (!items.size || getSelection()?.toString()) return;
  event.preventDefault();
  event.clipboardData?.setData("text/plain", stringify(toWorkflow({ items, about: {} }), 2));
  if (event.type === "cut") removeSelection();
}

export async function paste(data: DataTransfer, keepLinks: boolean) {
  const at = dropPoint();
  const picture = [...data.files].find((file) => file.type.startsWith("image/"));
  const text = data.getData("text/plain");
  if (picture) {
    const slot = [...get().selected].map(pictureSlot).find(Boolean);
    await (slot ? uploadTo(slot, picture) : addPicture(picture, at));
  } else if (text.trimStart().startsWith("{")) {
    const { workflow } = await api.convert(text);
    insert(fromWorkflow(workflow, get().catalogue).items, at, keepLinks);
  }
}
