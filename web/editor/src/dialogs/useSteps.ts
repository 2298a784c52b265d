import { useMemo, useState } from "react";
import type { Step } from "../model/strokes";
import { keepStrokes, unusedStrokes } from "../state/storage";

/** The painter's steps on a picture, with undo. The browser keeps them until they are used. */
export function useSteps(name: string) {
  const [{ all, count }, setState] = useState(() => {
    const all = unusedStrokes(name);
    return { all, count: all.length };
  });
  const steps = useMemo(() => all.slice(0, count), [all, count]);
  function go(count: number, list = all) {
    if (count < 0 || count > list.length) return;
    setState({ all: list, count });
    keepStrokes(name, list.slice(0, count));
  }
  return {
    steps,
    push: (step: Step) => go(count + 1, [...steps, step]),
    undo: () => go(count - 1),
    redo: () => go(count + 1),
    undoAll: () => go(0),
  };
}
