/** The server's events, over a socket that reconnects by itself. */

import type { Shown } from "./types";

interface AboutNode {
  prompt_id: string;
  node: string | null;
}

export type Message =
  | { type: "status" }
  | { type: "execution_start"; data: { prompt_id: string } }
  | { type: "execution_cached"; data: { prompt_id: string; nodes: string[] } }
  | { type: "executing"; data: AboutNode }
  | { type: "progress"; data: AboutNode & { value: number; max: number } }
  | { type: "executed"; data: AboutNode & { output: Shown } }
  | { type: "sfumato_timing"; data: AboutNode & { seconds: number | null } }
  | { type: "preview"; data: AboutNode & { picture: Blob } };

interface Listener {
  opened(): void;
  closed(): void;
  heard(message: Message): void;
}

const RETRY_MS = 1000;
const FEATURES = { supports_preview_metadata: true, sfumato_timing: true };

export function listen(client: string, listener: Listener) {
  const socket = new WebSocket(`ws?clientId=${client}`);
  socket.binaryType = "arraybuffer";
  socket.onopen = () => {
    socket.send(JSON.stringify({ type: "feature_flags", data: FEATURES }));
    listener.opened();
  };
  socket.onmessage = ({ data }) =>
    listener.heard(typeof data === "string" ? JSON.parse(data) : readPreview(data));
  socket.onclose = () => {
    listener.closed();
    setTimeout(listen, RETRY_MS, client, listener);
  };
}

/** Two 32-bit numbers (a kind, and the header's length), a JSON header, then the picture. */
function readPreview(frame: ArrayBuffer): Message {
  const end = 8 + new DataView(frame).getUint32(4);
  const header = JSON.parse(new TextDecoder().decode(frame.slice(8, end)));
  const picture = new Blob([frame.slice(end)], { type: header.image_type });
  return { type: "preview", data: { prompt_id: header.prompt_id, node: header.node_id, picture } };
}
