import type { Point, Port } from "../model/graph";
import type { LooseWire } from "../model/links";
import type { InputPort } from "../server/types";
import { choices, commandOffers, existingPorts, loaders, newNodes } from "./offers";
import { Picker } from "./Picker";

interface Props {
  at: Point;
  wire?: LooseWire;
  offersExisting?: boolean;
}

export function Search({ at, wire, offersExisting }: Props) {
  if (!wire) {
    const offers = () => [[...newNodes(at), ...commandOffers()], loaders(at)];
    return <Picker placeholder="Search nodes, commands and files" offers={offers} />;
  }
  return (
    <Picker
      placeholder={`A node that ${wire.side === "input" ? "gives" : "takes"} ${wire.type}`}
      offers={() => [
        offersExisting ? existingPorts(wire) : [],
        newNodes(at, wire),
        loaders(at, wire),
      ]}
    />
  );
}

export const ChoiceSearch = ({ input, port }: { input: Port; port: InputPort }) => (
  <Picker
    placeholder={port.folder ? `Search the ${port.folder} folder` : `Choose ${port.name}`}
    offers={() => [choices(input, port)]}
  />
);
