import type { Node, Port } from "../model/graph";
import { inWords } from "../model/words";
import type { InputPort } from "../server/types";
import { setValue, wireId } from "../state/editing";
import { endGesture } from "../state/history";
import { Choice } from "./Choice";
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
  const gradually = {
    onChange: (next: unknown) => setValue(input, next, wireId(input)),
    onBlur: endGesture,
  };
  if (port.choices) return <Choice input={input} port={port} label={label} value={value} />;
  if (port.type === "BOOLEAN") {
    return (
      <label className="field is-switch nodrag">
        <span className="label">{label}</span>
        <input
          type="checkbox"
          checked={value === true}
          onChange={({ target }) => setValue(input, target.checked)}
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
