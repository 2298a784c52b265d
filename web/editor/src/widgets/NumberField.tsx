import { type KeyboardEvent, type PointerEvent, type ReactNode, useRef, useState } from "react";
import { isNumeric, type Numeric, stepped, typed } from "../model/numbers";
import { inWords } from "../model/words";
import type { InputPort } from "../server/types";

const PIXELS_PER_STEP = 4;
/** A range of at most this many steps is drawn as a bar. */
const MAX_BAR_STEPS = 256;

interface Props {
  label: string;
  port: InputPort;
  value: unknown;
  /** `undefined` is an emptied field, which means the default. */
  onChange(value: Numeric | undefined): void;
  onBlur(): void;
  children?: ReactNode;
}

/** Type in it, step it with the arrow keys, or drag its label. */
export function NumberField({ label, port, value, onChange, onBlur, children }: Props) {
  const [draft, setDraft] = useState<string>();
  const drag = useRef<{ x: number; from: Numeric }>(undefined);
  const current = isNumeric(value) ? value : 0;

  function commit() {
    const number = typed(draft ?? "", port);
    if (number !== undefined || (draft?.trim() === "" && !port.required)) onChange(number);
    setDraft(undefined);
    onBlur();
  }

  function onKeyDown(event: KeyboardEvent) {
    const direction = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (direction) {
      event.preventDefault();
      const from = typed(draft ?? "", port) ?? current;
      onChange(stepped(from, direction * (event.shiftKey ? 10 : 1), port));
    }
    if (direction || event.key === "Escape") setDraft(undefined);
    // Ctrl+S and Ctrl+Enter act on the workflow, which must hold what was typed by then.
    const isShortcut = (event.ctrlKey || event.metaKey) && event.key.toLowerCase() === "s";
    if (event.key === "Enter" || isShortcut) commit();
  }

  const scrubbing = {
    onPointerDown(event: PointerEvent) {
      event.currentTarget.setPointerCapture(event.pointerId);
      drag.current = { x: event.clientX, from: current };
    },
    onPointerMove({ clientX }: PointerEvent) {
      if (!drag.current) return;
      const steps = Math.trunc((clientX - drag.current.x) / PIXELS_PER_STEP);
      const next = stepped(drag.current.from, steps, port);
      if (next !== current) onChange(next);
    },
    onLostPointerCapture() {
      drag.current = undefined;
      onBlur();
    },
  };

  return (
    <div className="field is-number nodrag" style={{ "--fill": fillOf(value, port) }}>
      <span className="label" {...scrubbing}>
        {label}
      </span>
      <input
        className="value"
        aria-label={label}
        inputMode="decimal"
        placeholder="auto"
        value={draft ?? (value == null ? "" : inWords(value))}
        onChange={({ target }) => setDraft(target.value)}
        onFocus={({ target }) => target.select()}
        onBlur={commit}
        onKeyDown={onKeyDown}
      />
      {children}
    </div>
  );
}

function fillOf(value: unknown, { range }: InputPort): string | undefined {
  if (!isNumeric(value) || range?.low == null || range.high == null) return undefined;
  const [low, span] = [Number(range.low), Number(range.high) - Number(range.low)];
  if (span / (range.step ?? 1) > MAX_BAR_STEPS) return undefined;
  return `${((Number(value) - low) / span) * 100}%`;
}
