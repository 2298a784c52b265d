import { ChevronDown } from "lucide-react";
import type { Port } from "../model/graph";
import { inWords } from "../model/words";
import type { InputPort } from "../server/types";
import { setValue } from "../state/editing";
import { openDialog } from "../state/store";

/** A longer list opens in the search box, and so does any list of files. */
const MAX_MENU = 60;

interface Props {
  input: Port;
  port: InputPort;
  label: string;
  value: unknown;
}

/** A value that is not on offer, such as a missing file, stays until another is chosen. */
export function Choice(props: Props) {
  const { input, port, label, value } = props;
  const words = inWords(value);
  return (
    <div className="field is-choice nodrag">
      {label.length + words.length < 30 && <span className="label">{label}</span>}
      <span className="value">{words}</span>
      <ChevronDown />
      {port.folder || (port.choices ?? []).length > MAX_MENU ? (
        <button
          type="button"
          className="opener"
          aria-label={label}
          aria-description={words}
          aria-haspopup="dialog"
          onClick={() => openDialog({ kind: "choice", input, port })}
        />
      ) : (
        <Select {...props} />
      )}
    </div>
  );
}

function Select({ input, port, label, value }: Props) {
  const choices = port.choices ?? [];
  const index = choices.indexOf(value);
  return (
    <select
      className="opener"
      aria-label={label}
      value={index}
      onChange={({ target }) => setValue(input, choices[Number(target.value)])}
    >
      {index < 0 && (
        <option value={-1} disabled>
          {inWords(value)}
        </option>
      )}
      {choices.map((choice, position) => (
        <option key={String(choice)} value={position}>
          {String(choice)}
        </option>
      ))}
    </select>
  );
}
