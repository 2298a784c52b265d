import { Check, CircleAlert, Clock, LoaderCircle, RotateCcw, X } from "lucide-react";
import { cancel, thumbnailUrl } from "../server/api";
import type { Run } from "../server/types";
import { dragPicture } from "../state/drops";
import { attempt, tell } from "../state/feedback";
import { restoreRun } from "../state/files";
import { isUnfinished } from "../state/running";
import { openDialog, useStore } from "../state/store";
import { IconButton } from "./Buttons";
import { duration } from "./format";

const ICONS = { waiting: Clock, running: LoaderCircle, failed: CircleAlert, succeeded: Check };

/** The queue and the history, the newest first. */
export function Filmstrip() {
  const runs = useStore((state) => state.runs).filter(({ state }) => state !== "cancelled");
  return (
    <section className="filmstrip" aria-label="Queue and history">
      {runs.map((run) => (
        <Frame key={run.id} run={run} />
      ))}
      {!runs.length && <p>Press Run, and your pictures will gather here.</p>}
    </section>
  );
}

function Frame({ run }: { run: Run }) {
  const preview = useStore(({ live }) => (live?.run === run.id ? live.preview?.url : undefined));
  const progress = useStore(({ live, activity }) =>
    live?.run === run.id ? activity.get(live.node)?.progress : undefined,
  );
  const [picture] = run.pictures;
  const source = picture ? thumbnailUrl(picture) : preview;
  const Icon = ICONS[run.state as keyof typeof ICONS];
  function inspect() {
    if (picture) openDialog({ kind: "viewer", picture });
    else if (run.failure) tell(run.failure, "error");
  }
  return (
    <article data-state={run.state} title={run.failure ?? run.title ?? undefined}>
      <button
        type="button"
        className="shot"
        aria-label={`Run, ${run.state}`}
        onClick={inspect}
        draggable={picture !== undefined}
        onDragStart={({ dataTransfer }) => picture && dragPicture(dataTransfer, picture)}
      >
        {source ? <img src={source} alt="" draggable={false} loading="lazy" /> : <Icon />}
      </button>
      {run.state === "running" && <progress value={progress} />}
      {run.seconds !== null && (
        <small>
          {duration(run.seconds)}
          {run.pictures.length > 1 && ` ×${run.pictures.length}`}
        </small>
      )}
      {isUnfinished(run) ? (
        <IconButton
          icon={X}
          label="Cancel this run"
          onClick={() => attempt(() => cancel(run.id))}
        />
      ) : (
        <IconButton
          icon={RotateCcw}
          label="Restore this workflow"
          onClick={() => attempt(() => restoreRun(run.id))}
        />
      )}
    </article>
  );
}
