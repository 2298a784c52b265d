import type { LucideIcon } from "lucide-react";
import type { ComponentProps } from "react";
import { type Command, perform } from "../state/commands";
import { keyCaps } from "../state/keyboard";

type IconProps = ComponentProps<"button"> & { icon: LucideIcon; label: string };

export const IconButton = ({ icon: Icon, label, ...rest }: IconProps) => (
  <button type="button" className="button is-icon" aria-label={label} title={label} {...rest}>
    <Icon />
  </button>
);

export const hintFor = ({ label, keys }: Command) =>
  keys?.[0] ? `${label} (${keyCaps(keys[0]).join(" ")})` : label;

export function CommandButton({
  command,
  ...rest
}: Omit<IconProps, "label"> & { command: Command }) {
  const act = () => perform(command);
  return <IconButton label={command.label} title={hintFor(command)} onClick={act} {...rest} />;
}

export const Keys = ({ keys }: { keys?: string }) =>
  keys && (
    <span className="keys">
      {keyCaps(keys).map((cap) => (
        <kbd key={cap}>{cap}</kbd>
      ))}
    </span>
  );
