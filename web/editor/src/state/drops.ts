/** Files that come from outside: dropped on the page, or chosen from the disk. */

import type { Point, Port } from "../model/graph";
import * as api from "../server/api";
import { parse, stringify } from "../server/json";
import type { Picture } from "../server/types";
import { attempt } from "./feedback";
import { openFile } from "./files";
import { addPictures, pictureSlot, putInto } from "./pictures";
import { get } from "./store";
import { onCanvas } from "./view";

const OWN_PICTURE = "application/x-sfumato-picture";

export const isPicture = (file: File) => file.type.startsWith("image/");

/** Anywhere on the page, since the browser would otherwise leave it to show the file. */
export function listenToDrops() {
  const isOurs = (data: DataTransfer | null): data is DataTransfer =>
    data?.types.some((type) => type === "Files" || type === OWN_PICTURE) ?? false;
  addEventListener("dragover", (event) => isOurs(event.dataTransfer) && event.preventDefault());
  addEventListener("drop", (event) => {
    const data = event.dataTransfer;
    if (!isOurs(data)) return;
    event.preventDefault();
    const target = event.target as Element;
    if (get().dialog?.kind === "painter" || target.closest(".filmstrip [draggable]")) return;
    const slot = pictureSlot(target.closest<HTMLElement>(".react-flow__node")?.dataset.id);
    const at = onCanvas(event);
    attempt(async () => receive(await filesIn(data), at, slot));
  });
}

/** What is dragged is the file itself, and not the reduced picture on show. */
export const dragPicture = (data: DataTransfer, picture: Picture) =>
  data.setData(OWN_PICTURE, stringify(picture));

async function filesIn(data: DataTransfer): Promise<File[]> {
  if (!data.types.includes(OWN_PICTURE)) return [...data.files];
  const picture = parse<Picture>(data.getData(OWN_PICTURE));
  const content = await api.download(api.pictureUrl(picture));
  return [new File([content], picture.filename, { type: content.type })];
}

/** A picture goes into `slot`, or opens the workflow that it carries, or becomes a new node. */
export async function receive(files: File[], at: Point, slot?: Port) {
  const [file] = files;
  if (!file) return;
  if (files.length > 1 && files.every(isPicture)) return addPictures(files, at);
  if (isPicture(file) && slot) return putInto(slot, api.upload(file));
  try {
    await openFile(file, file.name);
  } catch (error) {
    if (!isPicture(file) || !(error instanceof api.Refusal)) throw error;
    await addPictures([file], at);
  }
}

export function chooseFile(accept: string): Promise<File | undefined> {
  const input = Object.assign(document.createElement("input"), { type: "file", accept });
  return new Promise((resolve) => {
    input.onchange = input.oncancel = () => resolve(input.files?.[0]);
    input.click();
  });
}
