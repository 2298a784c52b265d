import { type ChangeEvent, useState } from "react";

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

export const TextArea = (props: Props) => (
  <textarea className="nodrag nowheel" placeholder={props.label} {...useTypedText(props)} />
);

export const TextField = (props: Props) => (
  <label className="field">
    <span className="label">{props.label}</span>
    <input className="value nodrag" {...useTypedText(props)} />
  </label>
);
