import { useState } from "react";
import { attempt } from "../state/feedback";
import { saveAs } from "../state/files";
import { closeDialog, get } from "../state/store";
import { Dialog } from "./Dialog";

export function SaveAs() {
  const { graph, file } = get();
  const [name, setName] = useState(file?.key === graph.key ? file.name : (graph.about.title ?? ""));
  const [taken, setTaken] = useState<string>();
  const isReplacing = taken === name;

  async function save() {
    if (await saveAs(name.trim(), isReplacing ? "*" : undefined)) closeDialog();
    else setTaken(name);
  }

  return (
    <Dialog label="Save on the server" className="form">
      <form
        onSubmit={(event) => {
          event.preventDefault();
          attempt(save);
        }}
      >
        <input
          aria-label="Name"
          placeholder="Name"
          required
          data-autofocus
          value={name}
          onFocus={({ target }) => target.select()}
          onChange={({ target }) => setName(target.value)}
        />
        {isReplacing && <p role="alert">Another version is saved under this name.</p>}
        <button type="submit" className="button is-primary">
          {isReplacing ? "Replace it" : "Save"}
        </button>
      </form>
    </Dialog>
  );
}
