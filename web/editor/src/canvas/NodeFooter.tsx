import { inWords } from "../model/words";
import type { Problem } from "../server/types";
import { useStore } from "../state/store";

/** What hangs under a node: its problems, the text that it showed, and its picture in the making. */
export function NodeFooter({ id, problems }: { id: string; problems: Problem[] }) {
  const failure = useStore((state) => state.activity.get(id)?.failure);
  const warning = useStore((state) => state.warnings.get(id));
  const text = useStore((state) => state.shown.get(id)?.text);
  const preview = useStore(({ live }) =>
    live?.preview?.node === id ? live.preview.url : undefined,
  );
  // A socket that waits for its wire is marked, and needs no words.
  const problem = problems.find(({ code }) => code !== "missing_input");
  const error = problem?.message ?? failure;
  if (!error && !warning && !text && !preview) return null;
  return (
    <footer>
      {error && <Callout tone="error" text={error} />}
      {warning && <Callout tone="warning" text={warning} />}
      {text && <Callout tone="plain" text={text.map(inWords).join("\n")} />}
      {preview && <img src={preview} alt="The current step" />}
    </footer>
  );
}

const Callout = ({ tone, text }: { tone: string; text: string }) => (
  <p className="callout nodrag nowheel" data-tone={tone}>
    {text}
  </p>
);
