import type { ReactNode } from "react";

interface Props<Name> {
  labels: [Name, ReactNode][];
  chosen: Name;
  onChoose(name: NoInfer<Name>): void;
}

export function Tabs<Name extends string>({ labels, chosen, onChoose }: Props<Name>) {
  return (
    <div role="tablist">
      {labels.map(([name, label]) => (
        <button
          type="button"
          role="tab"
          key={name}
          aria-selected={name === chosen}
          onClick={() => onChoose(name)}
        >
          {label}
        </button>
      ))}
    </div>
  );
}
