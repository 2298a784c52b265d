/** Nodes travel as workflow JSON, so they can be pasted into another tab, or a text editor. */

import { fromWorkflow, toWorkflow } from "../model/document";
import * as api from "../server/api";
import { stringify } from "../server/json";
import { isPicture } from "./drops";
import { insert, removeSelection, selection } from "./editing";
import { addPictures, pictureSlot, putInto } from "./pictures";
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
  const pictures = [...data.files].filter(isPicture);
  const text = data.getData("text/plain");
  if (pictures[0]) {
    const slot = [...get().selected].map(pictureSlot).find(Boolean);
    await (slot && pictures.length === 1
      ? putInto(slot, api.upload(pictures[0]))
      : addPictures(pictures, at));
  } else if (text.trimStart().startsWith("{")) {
    const { workflow } = await api.convert(text);
    insert(fromWorkflow(workflow, get().catalogue).items, at, keepLinks);
  }
}
