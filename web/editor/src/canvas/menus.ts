/** The menus of a right click. */

import type { Item } from "../model/graph";
import { pictureOutput } from "../model/shape";
import { type Command, commands } from "../state/commands";
import { change, select } from "../state/editing";
import { get, set } from "../state/store";
import { GROUP_COLORS } from "./colors";

type Click = Pick<MouseEvent, "clientX" | "clientY" | "preventDefault" | "target">;

function show(event: Click, sections: Command[][]) {
  event.preventDefault();
  set({ menu: { at: { x: event.clientX, y: event.clientY }, sections } });
}

export function showCanvasMenu(event: Click) {
  const { add, note, group, arrange, fit, all } = commands;
  select([]);
  show(event, [
    [add, note, group],
    [all, arrange, fit],
  ]);
}

export function showItemMenu(event: Click, { id }: { id: string }) {
  if (event.target instanceof Element && event.target.matches("textarea, input")) return;
  if (!get().selected.has(id)) select([id]);
  show(event, [...sectionsFor(id, get().graph.items.get(id)), [commands.remove]]);
}

function sectionsFor(id: string, item?: Item): Command[][] {
  const { runSelection, rename, duplicate, mute, bypass, collapse, preview, group } = commands;
  switch (item?.kind) {
    case "node": {
      const type = get().catalogue.get(item.type);
      const running = type && pictureOutput(type) ? [runSelection, preview] : [runSelection];
      return [running, [mute, bypass, collapse], [rename, duplicate, group]];
    }
    case "group": {
      const colors = Object.entries(GROUP_COLORS).map(([label, color]) => {
        return { label, act: () => change(id, { color }) };
      });
      return [[rename, mute, bypass], colors];
    }
    case "note":
      return [[rename, duplicate]];
    default:
      return [];
  }
}
