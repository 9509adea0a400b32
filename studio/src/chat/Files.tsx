import { Paperclip } from "lucide-react";
import { useEffect, useState } from "react";
import { query, request } from "../api";
import type { SentFile } from "./types";

const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp"];

type Props = { thread: string; file: SentFile };

/** A file needs the page's token, which a plain link cannot send. */
async function addressOf(thread: string, seq: number, index: number) {
  const response = await request(query("chat/file", { thread, seq: `${seq}`, index: `${index}` }));
  return URL.createObjectURL(await response.blob());
}

export function Files({ thread, files }: { thread: string; files: SentFile[] }) {
  if (!files.length) return null;
  return (
    <div className="files">
      {files.map((file) => (
        <Download key={file.index} thread={thread} file={file} />
      ))}
    </div>
  );
}

function Download({ thread, file }: Props) {
  async function save() {
    const href = await addressOf(thread, file.seq, file.index);
    Object.assign(document.createElement("a"), { href, download: file.name }).click();
    URL.revokeObjectURL(href);
  }
  return (
    <button type="button" className="file-chip" title={`Save ${file.name}`} onClick={save}>
      {PICTURES.includes(file.media_type) && <Picture thread={thread} file={file} />}
      <span className="row">
        <Paperclip /> <span className="clip">{file.name}</span>
      </span>
    </button>
  );
}

function Picture({ thread, file: { seq, index } }: Props) {
  const [source, setSource] = useState("");
  useEffect(() => {
    const loading = addressOf(thread, seq, index).catch(() => "");
    loading.then(setSource);
    return () => void loading.then(URL.revokeObjectURL);
  }, [thread, seq, index]);
  return source ? <img src={source} alt="" /> : null;
}
