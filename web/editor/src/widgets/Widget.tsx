import { ChevronDown } from "lucide-react";
import { inWords } from "../model/differences";
import type { Node, Port } from "../model/graph";
import type { InputPort } from "../server/types";
import { setValue, wireId } from "../state/editing";
import { endGesture } from "../state/history";
import { NumberField } from "./NumberField";
import { SeedButton } from "./SeedButton";
import { TextArea, TextField } from "./Text";

interface Props {
  input: Port;
  port: InputPort;
  node: Node;
  label: string;
}

/** The control for one input, chosen from its schema alone. */
export function Widget({ input, port, node, label }: Props) {
  const value = node.inputs[port.name] ?? port.default;
  const choose = (chosen: unknown) => setValue(input, chosen);
  const gradually = {
    onChange: (next: unknown) => setValue(input, next, wireId(input)),
    onBlur: endGesture,
  };
  if (port.choices) {
    return <Choice label={label} value={value} choices={port.choices} onChange={choose} />;
  }
  if (port.type === "BOOLEAN") {
    return (
      <label className="field is-switch nodrag">
        <span className="label">{label}</span>
        <input
          type="checkbox"
          checked={value === true}
          onChange={({ target }) => choose(target.checked)}
        />
      </label>
    );
  }
  if (port.widget === "color") {
    const isText = port.type === "STRING";
    return (
      <label className="field nodrag">
        <span className="label">{label}</span>
        <input
          type="color"
          value={isText ? String(value) : `#${Number(value).toString(16).padStart(6, "0")}`}
          onChange={({ target }) =>
            gradually.onChange(isText ? target.value : Number.parseInt(target.value.slice(1), 16))
          }
          onBlur={endGesture}
        />
      </label>
    );
  }
  if (port.type === "STRING") {
    const Field = port.widget === "multiline" ? TextArea : TextField;
    return <Field label={label} value={value == null ? "" : inWords(value)} {...gradually} />;
  }
  return (
    <NumberField label={label} port={port} value={value} {...gradually}>
      {port.widget === "seed" && <SeedButton input={input} port={port} node={node} />}
    </NumberField>
  );
}

interface ChoiceProps {
  label: string;
  value: unknown;
  choices: unknown[];
  onChange(value: unknown): void;
}

/** A value that is not on offer, such as a missing file, stays until another is chosen. */
function Choice({ label, value, choices, onChange }: ChoiceProps) {
  const index = choices.indexOf(value);
  const words = inWords(value);
  return (
    <label className="field is-choice nodrag">
      {label.length + words.length < 30 && <span className="label">{label}</span>}
      <span className="value">{words}</span>
      <ChevronDown />
      <select
        aria-label={label}
        value={index}
        onChange={({ target }) => onChange(choices[Number(target.value)])}
      >
        {index < 0 && (
          <option value={-1} disabled>
            {words}
          </option>
        )}
        {choices.map((choice, position) => (
          <option key={String(choice)} value={position}>
            {String(choice)}
          </option>
        ))}
      </select>
    </label>
  );
}
