import { type ChangeEvent, type KeyboardEvent, useState } from "react";
import { reweighted } from "../model/emphasis";

interface Props {
  label: string;
  value: string;
  onChange(value: string): void;
  onBlur(): void;
}

/**
 * A value reaches a node one render late, by way of React Flow, which would throw the caret to the
 * end. So a field shows what was typed for as long as it has the focus.
 */
function useTypedText({ label, value, onChange, onBlur }: Props) {
  const [typed, setTyped] = useState<string>();
  return {
    "aria-label": label,
    spellCheck: false,
    value: typed ?? value,
    onChange({ target }: ChangeEvent<HTMLInputElement | HTMLTextAreaElement>) {
      setTyped(target.value);
      onChange(target.value);
    },
    onBlur() {
      setTyped(undefined);
      onBlur();
    },
  };
}

function reweigh(event: KeyboardEvent<HTMLTextAreaElement>) {
  const area = event.currentTarget;
  const change = (event.ctrlKey || event.metaKey) && { ArrowUp: 0.05, ArrowDown: -0.05 }[event.key];
  const edit = change && reweighted(area.value, area.selectionStart, area.selectionEnd, change);
  if (!edit) return;
  event.preventDefault();
  area.setRangeText(edit.text, edit.from, edit.to, "select");
  area.dispatchEvent(new Event("input", { bubbles: true }));
}

export const TextArea = (props: Props) => (
  <textarea
    className="nodrag nowheel"
    placeholder={props.label}
    onKeyDown={reweigh}
    {...useTypedText(props)}
  />
);

export const TextField = (props: Props) => (
  <label className="field">
    <span className="label">{props.label}</span>
    <input className="value nodrag" {...useTypedText(props)} />
  </label>
);
