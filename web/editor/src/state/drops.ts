import { attempt } from "./feedback";
import { pictureSlot, receive } from "./files";
import { get } from "./store";
import { onCanvas } from "./view";

/** Anywhere on the page, since the browser would otherwise leave it to show the file. */
export function listenToDrops() {
  addEventListener("dragover", (event) => {
    if (event.dataTransfer?.types.includes("Files")) event.preventDefault();
  });
  addEventListener("drop", (event) => {
    const file = event.dataTransfer?.files[0];
    if (!file) return;
    event.preventDefault();
    if (get().dialog?.kind === "painter") return;
    const node = (event.target as Element).closest<HTMLElement>(".react-flow__node")?.dataset.id;
    attempt(() => receive(file, onCanvas(event), pictureSlot(node)));
  });
}
