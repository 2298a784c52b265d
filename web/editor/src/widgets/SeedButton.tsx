import { Dices, Lock, Minus, Plus } from "lucide-react";
import { menuUnder } from "../chrome/Menu";
import { type Node, type Port, SEED_MODES } from "../model/graph";
import { nextSeed } from "../model/seeds";
import type { InputPort } from "../server/types";
import { change, setValue } from "../state/editing";

const MODES = {
  fixed: { Icon: Lock, label: "Keep this seed" },
  randomize: { Icon: Dices, label: "Random seed for each run" },
  increment: { Icon: Plus, label: "Add one for each run" },
  decrement: { Icon: Minus, label: "Subtract one for each run" },
};

export function SeedButton({ input, port, node }: { input: Port; port: InputPort; node: Node }) {
  const { Icon, label } = MODES[node.seeds?.[port.name] ?? "fixed"];
  const modes = SEED_MODES.map((mode) => ({
    label: MODES[mode].label,
    act: () => change(input.node, { seeds: { ...node.seeds, [port.name]: mode } }),
  }));
  const roll = {
    label: "New seed now",
    act: () => setValue(input, nextSeed(0, "randomize", port)),
  };
  return (
    <button type="button" aria-label={label} title={label} onClick={menuUnder([modes, [roll]])}>
      <Icon />
    </button>
  );
}
