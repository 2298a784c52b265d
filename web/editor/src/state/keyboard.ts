/** Keys and the clipboard, wherever the focus is. */

import { copy, paste } from "./clipboard";
import { type Command, commands, perform } from "./commands";
import { attempt } from "./feedback";
import { get } from "./store";

const IS_MAC = navigator.platform.startsWith("Mac");
const MAC_SIGNS: Record<string, string> = { Ctrl: "⌘", Alt: "⌥", Shift: "⇧" };

export const keyCaps = (keys: string) =>
  keys.split("+").map((key) => (IS_MAC && MAC_SIGNS[key]) || key);

export function chordOf(event: KeyboardEvent): string {
  // A Mac with Alt held and a Cyrillic layout type other characters, so keys go by their place.
  const isForeign = event.altKey || /^(?![a-z])\p{L}$/iu.test(event.key);
  const place = { Equal: "=", Minus: "-" }[event.code] ?? event.code.match(/^Key(.)$/)?.[1];
  const key = (isForeign && place) || event.key;
  const isSign = key.length === 1 && key.toLowerCase() === key.toUpperCase();
  const held = [
    (event.ctrlKey || event.metaKey) && "Ctrl",
    event.altKey && "Alt",
    event.shiftKey && !isSign && "Shift",
  ];
  return [...held.filter(Boolean), key.length === 1 ? key.toUpperCase() : key].join("+");
}

const isTyping = ({ target }: Event) =>
  target instanceof Element && target.matches("textarea, input:not([type=checkbox])");

export function listenToKeyboard() {
  let isShiftDown = false;
  addEventListener("keyup", (event) => {
    isShiftDown = event.shiftKey;
  });

  addEventListener("keydown", (event) => {
    isShiftDown = event.shiftKey;
    if (get().dialog || event.defaultPrevented) return;
    const chord = chordOf(event);
    const command = Object.values<Command>(commands).find(({ keys }) => keys?.includes(chord));
    const isPicking = event.target instanceof HTMLSelectElement && !chord.includes("+");
    if (!command || (!command.isGlobal && (isTyping(event) || isPicking))) return;
    event.preventDefault();
    perform(command);
  });

  const isForCanvas = (event: Event) => !get().dialog && !isTyping(event);
  for (const name of ["copy", "cut"] as const) {
    document.addEventListener(name, (event) => isForCanvas(event) && copy(event));
  }
  document.addEventListener("paste", (event) => {
    const data = event.clipboardData;
    if (data && isForCanvas(event)) attempt(() => paste(data, isShiftDown));
  });
}
