import { duration } from "../chrome/format";
import type { Mode } from "../server/types";
import { type Activity, useStore } from "../state/store";

const MODES = { mute: "muted", bypass: "bypassed" };

/** What a node did in the last run, and whether it will have to run in the next. */
export function Status({ id, mode }: { id: string; mode?: Mode }) {
  const activity = useStore((state) => state.activity.get(id));
  const willRun = useStore((state) => !state.followed.length && state.check.run.includes(id));
  if (mode) return <span className="status">{MODES[mode]}</span>;
  return (
    <>
      {activity && <span className="status">{summary(activity)}</span>}
      {willRun && <span className="will-run" role="img" aria-label="Will run" title="Will run" />}
      {activity?.state === "running" && <progress value={activity.progress} />}
    </>
  );
}

function summary({ state, seconds, progress }: Activity): string {
  if (seconds !== undefined) return duration(seconds);
  return progress === undefined ? state : `${Math.round(progress * 100)}%`;
}
