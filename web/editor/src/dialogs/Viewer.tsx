import { ChevronLeft, ChevronRight, Columns2, Download, RotateCcw } from "lucide-react";
import { type MouseEvent, useState } from "react";
import { flushSync } from "react-dom";
import { IconButton } from "../chrome/Buttons";
import { differences } from "../model/differences";
import { centreOf } from "../model/geometry";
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
        {before ? <Wipe before={before} after={shot} /> : <Loupe picture={shot.picture} />}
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
            <img
              src={api.thumbnailUrl(each.picture)}
              draggable={false}
              alt={each.picture.filename}
              loading="lazy"
            />
          </button>
        ))}
      </nav>
    </Dialog>
  );
}

async function restore({ run, url, picture }: Shot) {
  await (run ? restoreRun(run) : openFile(await api.download(url), picture.filename));
}

/** The file itself, unless it is in a format that browsers do not show. */
const wholeUrl = (picture: Picture) => api.pictureUrl(picture, { max_side: 16383 });

/** A click shows the picture at its own size, around that spot. */
function Loupe({ picture }: { picture: Picture }) {
  const [isClose, setClose] = useState(false);
  function toggle({ currentTarget: frame, clientX, clientY }: MouseEvent) {
    const { naturalWidth: width, naturalHeight: height } = frame.firstChild as HTMLImageElement;
    const box = frame.getBoundingClientRect();
    const [centre, scale] = [centreOf(box), Math.max(width / box.width, height / box.height)];
    flushSync(() => setClose(!isClose));
    frame.scrollTo(
      (width - box.width) / 2 + (clientX - centre.x) * scale,
      (height - box.height) / 2 + (clientY - centre.y) * scale,
    );
  }
  return (
    <button
      type="button"
      className="loupe"
      aria-label="Actual size"
      aria-pressed={isClose}
      onClick={toggle}
    >
      <img src={wholeUrl(picture)} alt="" decoding="async" />
    </button>
  );
}

function Wipe({ before, after }: { before: Shot; after: Shot }) {
  const [split, setSplit] = useState(50);
  return (
    <div className="wipe" style={{ "--split": `${split}%` }}>
      <img src={wholeUrl(after.picture)} alt="After" />
      <img src={wholeUrl(before.picture)} alt="Before" />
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
