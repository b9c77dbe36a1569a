// Files that the console saves. A plain link would lack the session's header, so each is fetched first.
import { call } from "./api";

function save(name: string, content: Blob) {
  const link = document.createElement("a");
  link.download = name;
  // With its own type, a browser might show it, and in the console's origin.
  link.href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
  return name;
}

const givenName = (answer: Response) => /filename="?([^";]+)/.exec(answer.headers.get("Content-Disposition") ?? "")?.[1];

/** Saves under the server's name for the file, if it has one, and returns the name. */
export async function download(path: string, name: string) {
  const answer = await call(path);
  return save(givenName(answer) ?? name, await answer.blob());
}

export const stamp = () => new Date().toISOString().replace(/[-:]|\.\d+/g, "");

/** A line of the answer that pkg/backup gives. `bytes` of the archive follow it. */
interface Message {
  bytes?: number;
  entry?: { path?: string; encrypted?: boolean };
  error?: string;
}

async function receive(answer: Response) {
  const data = new Uint8Array(await answer.arrayBuffer());
  const parts: BlobPart[] = [];
  for (let at = 0, end = data.indexOf(10); end >= 0; end = data.indexOf(10, at)) {
    const { bytes = 0, entry, error }: Message = JSON.parse(new TextDecoder().decode(data.subarray(at, end)));
    if (error) throw new Error(error);
    if (entry) return { name: entry.path?.split("/").pop(), encrypted: entry.encrypted, archive: new Blob(parts) };
    at = end + 1 + bytes;
    parts.push(data.subarray(end + 1, at));
  }
  throw new Error("The server did not finish the backup.");
}

export async function takeBackup() {
  return (await receive(await call("/lite/backups", { method: "POST" }))).name;
}

export const uploadBackup = async () => receive(await call("/lite/backups/s3", { method: "POST" }));

export async function downloadBackup() {
  const { name, encrypted, archive } = await receive(await call("/lite/backups/download", { method: "POST" }));
  return save(name || `lite-backup-${stamp()}.tar.gz${encrypted ? ".age" : ""}`, archive);
}
