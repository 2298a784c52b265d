import type { KeyboardEvent, MouseEvent } from "react";
import { type Command, perform } from "../state/commands";
import { set, useStore } from "../state/store";
import { Keys } from "./Buttons";

/** A click handler that opens a menu under its button. */
export const menuUnder = (sections: Command[][]) => (event: MouseEvent) => {
  const { left, bottom } = event.currentTarget.getBoundingClientRect();
  set({ menu: { at: { x: left, y: bottom + 6 }, sections } });
};

const close = () => set({ menu: undefined });

export function Menu() {
  const menu = useStore((state) => state.menu);
  if (!menu) return null;
  function choose(command: Command) {
    perform(command);
    close();
  }
  return (
    <div
      className="menu"
      role="menu"
      style={{ "--x": `${menu.at.x}px`, "--y": `${menu.at.y}px` }}
      ref={takeFocus}
      tabIndex={-1}
      onKeyDown={navigate}
      onBlur={(event) => event.currentTarget.contains(event.relatedTarget) || close()}
    >
      {menu.sections.map((section) => (
        <section key={section[0]?.label}>
          {section.map((command) => (
            <button
              type="button"
              role="menuitem"
              key={command.label}
              onClick={() => choose(command)}
            >
              {command.label}
              <Keys keys={command.keys?.[0]} />
            </button>
          ))}
        </section>
      ))}
    </div>
  );
}

/** Gives the focus back when the menu closes, unless something else has taken it. */
function takeFocus(menu: HTMLDivElement) {
  const opener = document.activeElement as HTMLElement | null;
  menu.focus();
  return () => {
    if (menu.contains(document.activeElement)) opener?.focus({ preventScroll: true });
  };
}

function navigate(event: KeyboardEvent) {
  const step = { ArrowDown: 1, ArrowUp: -1, Escape: 0 }[event.key];
  if (step === undefined) return;
  event.preventDefault();
  if (!step) return close();
  const buttons = [...event.currentTarget.querySelectorAll("button")];
  const index = buttons.indexOf(event.target as HTMLButtonElement);
  buttons.at(index < 0 ? Math.min(step, 0) : (index + step) % buttons.length)?.focus();
}
