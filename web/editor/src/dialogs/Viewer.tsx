import { ChevronLeft, ChevronRight, Columns2, Download, RotateCcw } from "lucide-react";
import { useState } from "react";
import { IconButton } from "../chrome/Buttons";
import { differences } from "../model/differences";
import * as api from "../server/api";
import type { Picture, Run } from "../server/types";
import { attempt } from "../state/feedback";
import { openFile, restoreRun } from "../state/files";
import { get, useStore } from "../state/store";
import { Dialog } from "./Dialog";
import { useAnswer } from "./useAnswer";

interface Shot {
  url: string;
  picture: Picture;
  run?: string;
}

/** Each picture once, with the latest run that gave it, the newest first. */
function shotsOf(runs: Run[], first: Picture): Shot[] {
  const shots = new Map<string, Shot>();
  const made = runs
    .filter(({ state }) => state === "succeeded")
    .flatMap(({ id, pictures }) => pictures.map((picture) => ({ picture, run: id })));
  for (const shot of [...made, { picture: first }]) {
    const url = api.pictureUrl(shot.picture);
    if (!shots.has(url)) shots.set(url, { ...shot, url });
  }
  return [...shots.values()];
}

export function Viewer({ picture }: { picture: Picture }) {
  const shots = shotsOf(
    useStore((state) => state.runs),
    picture,
  );
  const [url, setUrl] = useState(api.pictureUrl(picture));
  const [before, setBefore] = useState<Shot>();
  const index = Math.max(
    shots.findIndex((each) => each.url === url),
    0,
  );
  const shot = shots[index] as Shot;
  const [newer, older] = [shots[index - 1], shots[index + 1]];
  const go = (to?: Shot) => to && setUrl(to.url);

  const header = (
    <>
      <h2>{shot.picture.filename}</h2>
      <button
        type="button"
        className="button"
        aria-pressed={before !== undefined}
        disabled={!older && !newer}
        onClick={() => setBefore(before ? undefined : (older ?? newer))}
      >
        <Columns2 /> Compare
      </button>
      <button type="button" className="button" onClick={() => attempt(() => restore(shot))}>
        <RotateCcw /> Restore workflow
      </button>
      <a className="button" href={shot.url} download={shot.picture.filename}>
        <Download /> Download
      </a>
    </>
  );
  return (
    <Dialog
      label="Picture"
      className="viewer"
      header={header}
      onKeyDown={({ key, target }) => {
        if (!(target instanceof HTMLInputElement)) go({ ArrowLeft: newer, ArrowRight: older }[key]);
      }}
    >
      <div className="stage">
        <IconButton icon={ChevronLeft} label="Newer" disabled={!newer} onClick={() => go(newer)} />
        {before ? <Wipe before={before} after={shot} /> : <img src={shot.url} alt="" />}
        <IconButton icon={ChevronRight} label="Older" disabled={!older} onClick={() => go(older)} />
      </div>
      {before?.run && shot.run && <Changes before={before.run} after={shot.run} />}
      <nav aria-label={before ? "Compare with" : "Pictures"}>
        {shots.map((each) => (
          <button
            type="button"
            key={each.url}
            aria-current={each.url === shot.url}
            data-before={each.url === before?.url || undefined}
            onClick={() => (before ? setBefore(each) : go(each))}
          >
            <img src={each.url} alt={each.picture.filename} loading="lazy" />
          </button>
        ))}
      </nav>
    </Dialog>
  );
}

async function restore({ run, url, picture }: Shot) {
  await (run ? restoreRun(run) : openFile(await api.download(url), picture.filename));
}

function Wipe({ before, after }: { before: Shot; after: Shot }) {
  const [split, setSplit] = useState(50);
  return (
    <div className="wipe" style={{ "--split": `${split}%` }}>
      <img src={after.url} alt="After" />
      <img src={before.url} alt="Before" />
      <span>Before</span>
      <span>After</span>
      <input
        type="range"
        aria-label="Before and after"
        step={0.5}
        value={split}
        onChange={({ target }) => setSplit(target.valueAsNumber)}
      />
    </div>
  );
}

function Changes({ before, after }: { before: string; after: string }) {
  const [old, now] = [useAnswer(api.job, before), useAnswer(api.job, after)];
  const found = old && now ? differences(old.workflow, now.workflow, get().catalogue) : [];
  return (
    <ul className="changes" aria-label="What changed">
      {found.map((change) => (
        <li key={Object.values(change).join()}>
          <strong>{change.place}</strong> <del>{change.before}</del> → <ins>{change.after}</ins>
        </li>
      ))}
    </ul>
  );
}
