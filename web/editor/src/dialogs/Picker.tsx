import { useVirtualizer } from "@tanstack/react-virtual";
import { ChevronRight, Search } from "lucide-react";
import { type KeyboardEvent, useMemo, useRef, useState } from "react";
import { Keys } from "../chrome/Buttons";
import { search } from "../model/search";
import { closeDialog } from "../state/store";
import { Dialog } from "./Dialog";
import type { Offer } from "./offers";

const ROW_HEIGHT = 36;

interface Props {
  placeholder: string;
  /** Each is ranked apart, and they keep their order. It is called once. */
  offers(): Offer[][];
}

/** A box that narrows a list of any length. Only the rows in sight are drawn. */
export function Picker({ placeholder, offers }: Props) {
  const [sections] = useState(offers);
  const [query, setQuery] = useState("");
  const found = useMemo(() => sections.flatMap((each) => search(each, query)), [sections, query]);
  const [index, setIndex] = useState(() =>
    Math.max(
      found.findIndex((each) => each.isCurrent),
      0,
    ),
  );
  const list = useRef<HTMLDivElement>(null);
  const rows = useVirtualizer({
    count: found.length,
    getScrollElement: () => list.current,
    estimateSize: () => ROW_HEIGHT,
    initialOffset: Math.max(index - 5, 0) * ROW_HEIGHT,
    overscan: 6,
  });

  function take(offer?: Offer) {
    if (!offer) return;
    closeDialog();
    offer.take();
  }

  function moveTo(position: number) {
    setIndex(position);
    rows.scrollToIndex(position);
  }

  function onKeyDown(event: KeyboardEvent) {
    if (event.nativeEvent.isComposing) return;
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) moveTo((index + step + found.length) % found.length || 0);
    else if (event.key === "Enter") take(found[index]);
    else return;
    event.preventDefault();
  }

  return (
    <Dialog label="Search" className="search" header={null}>
      <label>
        <Search />
        <input
          role="combobox"
          data-autofocus
          aria-expanded
          aria-controls="offers"
          aria-activedescendant={`offer-${index}`}
          placeholder={placeholder}
          spellCheck={false}
          value={query}
          onChange={({ target }) => {
            setQuery(target.value);
            moveTo(0);
          }}
          onKeyDown={onKeyDown}
        />
      </label>
      <div className="offers" ref={list}>
        <div id="offers" role="listbox" style={{ height: rows.getTotalSize() }}>
          {rows.getVirtualItems().map(({ index: position, start, size }) => {
            const offer = found[position] as Offer;
            return (
              <button
                type="button"
                role="option"
                key={position}
                id={`offer-${position}`}
                style={{ top: start, height: size }}
                tabIndex={-1}
                aria-selected={position === index}
                aria-posinset={position + 1}
                aria-setsize={found.length}
                onPointerMove={() => setIndex(position)}
                onClick={() => take(offer)}
              >
                <Mark {...offer} />
                <strong>{offer.label}</strong>
                <span className="detail">{offer.detail}</span>
                {offer.keys ? <Keys keys={offer.keys} /> : <small>{offer.category}</small>}
              </button>
            );
          })}
        </div>
        {!found.length && (
          <p className="nothing">
            {query ? "Nothing matches that." : "There is nothing to choose."}
          </p>
        )}
      </div>
    </Dialog>
  );
}

function Mark({ tint, icon }: Offer) {
  if (icon) return <img key={icon} src={icon} alt="" loading="lazy" />;
  return tint ? <i style={{ color: tint }} /> : <ChevronRight />;
}
