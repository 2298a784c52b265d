import { Brush, Image as ImageIcon, Upload, VenetianMask } from "lucide-react";
import { useState } from "react";
import type { Node } from "../model/graph";
import { previewId } from "../model/previews";
import { pictureInput } from "../model/shape";
import type { Layer } from "../model/strokes";
import { inputPicture, thumbnailUrl, upload } from "../server/api";
import type { NodeType, Picture } from "../server/types";
import { chooseFile } from "../state/drops";
import { attempt } from "../state/feedback";
import { putInto } from "../state/pictures";
import { openDialog, useStore } from "../state/store";

const MAX_TILES = 9;

interface Props {
  id: string;
  node: Node;
  type: NodeType;
  top: number;
  height: number;
}

/** The file that a node loads, or else the pictures that it made. */
export function NodePicture({ id, node, type, top, height }: Props) {
  const port = pictureInput(type);
  const made = useStore(({ shown }) => (shown.get(id) ?? shown.get(previewId(id)))?.images);
  const loaded = loadedBy(node, type);
  const pictures = (port ? loaded && [loaded] : made)?.slice(0, MAX_TILES) ?? [];
  // A picture that was missing gets another try when the folder changes.
  const fileCount = port?.choices?.length;
  const columns = Math.ceil(Math.sqrt(pictures.length)) || 1;
  return (
    <div className="picture" style={{ top: top + 4, height: height - 6, "--columns": columns }}>
      {pictures.map((picture) => (
        <Tile key={thumbnailUrl(picture) + fileCount} picture={picture} />
      ))}
      {!pictures.length && <ImageIcon className="empty" />}
    </div>
  );
}

function Tile({ picture }: { picture: Picture }) {
  const [isMissing, setMissing] = useState(false);
  if (isMissing) return <ImageIcon className="empty" />;
  return (
    <button type="button" className="tile" onClick={() => openDialog({ kind: "viewer", picture })}>
      <img
        src={thumbnailUrl(picture)}
        alt={picture.filename}
        draggable={false}
        onError={() => setMissing(true)}
      />
    </button>
  );
}

function loadedBy(node: Node, type: NodeType): Picture | undefined {
  const name = node.inputs[pictureInput(type)?.name ?? ""];
  return typeof name === "string" && name ? inputPicture(name) : undefined;
}

export function PictureTools({ id, node, type, top }: Omit<Props, "height">) {
  const input = { node: id, name: pictureInput(type)?.name ?? "" };
  const picture = loadedBy(node, type);
  const paint = (layer: Layer) => openDialog({ kind: "painter", input, picture, layer });
  async function choose() {
    const file = await chooseFile("image/*");
    if (file) await putInto(input, upload(file));
  }
  return (
    <div className="picture-tools nodrag" style={{ top }}>
      <button type="button" onClick={() => attempt(choose)}>
        <Upload /> Upload
      </button>
      <button type="button" onClick={() => paint("ink")}>
        <Brush /> Draw
      </button>
      <button type="button" onClick={() => paint("mask")}>
        <VenetianMask /> Mask
      </button>
    </div>
  );
}
