import { X } from "lucide-react";
import type { ComponentProps, ReactNode } from "react";
import { IconButton } from "../chrome/Buttons";
import { holds } from "../model/geometry";
import { closeDialog } from "../state/store";

interface Props extends ComponentProps<"dialog"> {
  label: string;
  /** In place of the plain title. `null` leaves the header out. */
  header?: ReactNode;
  /** It holds work, so neither Escape nor a stray press beside it closes it. */
  isHeld?: boolean;
}

/** Closing it gives the focus back to where it was. */
function showModal(dialog: HTMLDialogElement) {
  dialog.showModal();
  (dialog.querySelector<HTMLElement>("[data-autofocus]") ?? dialog).focus();
  return () => dialog.close();
}

export function Dialog({ label, header, isHeld, children, ...rest }: Props) {
  return (
    <dialog
      aria-label={label}
      ref={showModal}
      closedby={isHeld ? "none" : "closerequest"}
      onCancel={closeDialog}
      onPointerDown={({ currentTarget, target, clientX: x, clientY: y }) => {
        const isBeside =
          target === currentTarget && !holds(currentTarget.getBoundingClientRect(), { x, y });
        if (isBeside && !isHeld) closeDialog();
      }}
      {...rest}
    >
      {header !== null && (
        <header>
          {header ?? <h2>{label}</h2>}
          <IconButton icon={X} label="Close" onClick={closeDialog} />
        </header>
      )}
      {children}
    </dialog>
  );
}
