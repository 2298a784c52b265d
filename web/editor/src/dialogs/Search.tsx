import { ChevronRight, Search as SearchIcon } from "lucide-react";
import { type KeyboardEvent, useState } from "react";
import { Keys } from "../chrome/Buttons";
import type { Point } from "../model/graph";
import type { LooseWire } from "../model/links";
import { search } from "../model/search";
import { closeDialog } from "../state/store";
import { Dialog } from "./Dialog";
import { commandOffers, existingPorts, newNodes, type Offer } from "./offers";

interface Props {
  at: Point;
  wire?: LooseWire;
  offersExisting?: boolean;
}

const keepInSight = (row: HTMLElement | null) => void row?.scrollIntoView({ block: "nearest" });

export function Search({ at, wire, offersExisting }: Props) {
  const [sections] = useState(() =>
    wire
      ? [offersExisting ? existingPorts(wire) : [], newNodes(at, wire)]
      : [[...newNodes(at), ...commandOffers()]],
  );
  const [query, setQuery] = useState("");
  const [index, setIndex] = useState(0);
  const found = sections.flatMap((offers) => search(offers, query));

  function take(offer?: Offer) {
    if (!offer) return;
    closeDialog();
    offer.take();
  }

  function onKeyDown(event: KeyboardEvent) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) setIndex((index + step + found.length) % found.length || 0);
    else if (event.key === "Enter") take(found[index]);
    else return;
    event.preventDefault();
  }

  const verb = wire?.side === "input" ? "gives" : "takes";
  return (
    <Dialog label="Search" className="search" header={null}>
      <label>
        <SearchIcon />
        <input
          role="combobox"
          data-autofocus
          aria-expanded
          aria-controls="offers"
          aria-activedescendant={found[index]?.id}
          placeholder={wire ? `A node that ${verb} ${wire.type}` : "Search nodes and commands"}
          value={query}
          onChange={({ target }) => {
            setQuery(target.value);
            setIndex(0);
          }}
          onKeyDown={onKeyDown}
        />
      </label>
      <div id="offers" role="listbox">
        {found.map((offer, position) => (
          <button
            type="button"
            role="option"
            key={offer.id}
            id={offer.id}
            tabIndex={-1}
            aria-selected={position === index}
            ref={position === index ? keepInSight : undefined}
            onPointerMove={() => setIndex(position)}
            onClick={() => take(offer)}
          >
            {offer.tint ? <i style={{ color: offer.tint }} /> : <ChevronRight />}
            <strong>{offer.label}</strong>
            <span className="detail">{offer.detail}</span>
            {offer.keys ? <Keys keys={offer.keys} /> : <small>{offer.category}</small>}
          </button>
        ))}
        {!found.length && <p className="nothing">Nothing matches that.</p>}
      </div>
    </Dialog>
  );
}
