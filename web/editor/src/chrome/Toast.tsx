import { CircleAlert } from "lucide-react";
import { useEffect, useRef } from "react";
import { set, useStore } from "../state/store";

const SHOWN_MS = { plain: 3000, error: 8000 };

/** A popover, so that it shows above an open dialog too. */
export function Toast() {
  const toast = useStore((state) => state.toast);
  const element = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (!toast) return;
    element.current?.showPopover();
    const timer = setTimeout(() => set({ toast: undefined }), SHOWN_MS[toast.tone]);
    return () => {
      clearTimeout(timer);
      element.current?.hidePopover();
    };
  }, [toast]);
  return (
    <div className="toast" role="alert" popover="manual" ref={element}>
      {toast?.tone === "error" && <CircleAlert />}
      {toast?.message}
    </div>
  );
}
