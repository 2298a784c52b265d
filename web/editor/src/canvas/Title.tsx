import { change } from "../state/editing";
import { set, useStore } from "../state/store";
import { focusItem } from "../state/view";

interface Props {
  id: string;
  title?: string;
  fallback: string;
  /** Shown faintly beside the fallback. */
  aside?: string;
}

const selectAll = (input: HTMLInputElement | null) => input?.select();

/** An item's title, which a double click makes editable. */
export function Title({ id, title, fallback, aside }: Props) {
  const isRenaming = useStore((state) => state.renaming === id);
  const shown = title || fallback;
  if (!isRenaming) {
    return (
      <h2 onDoubleClick={() => set({ renaming: id })}>
        <span>{shown}</span>
        {!title && aside && <small>{aside}</small>}
      </h2>
    );
  }
  return (
    <input
      className="rename nodrag"
      aria-label="Title"
      defaultValue={shown}
      ref={selectAll}
      onBlur={({ target }) => {
        if (target.value !== shown) change(id, { title: target.value.trim() || undefined });
        set({ renaming: undefined });
      }}
      onKeyDown={({ key, currentTarget, nativeEvent }) => {
        if (nativeEvent.isComposing) return;
        if (key === "Escape") currentTarget.value = shown;
        if (key === "Escape" || key === "Enter") focusItem(id);
      }}
    />
  );
}
