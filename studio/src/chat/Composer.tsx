import { ArrowUp, Paperclip, X } from "lucide-react";
import { useRef, useState } from "react";
import { messageOf } from "../api";
import { Action } from "../ui/Action";
import { IconButton } from "../ui/IconButton";
import { Notice } from "../ui/Notice";
import { onEnter } from "./keys";
import { useChat } from "./state";
import { Notices } from "./Transcript";
import { isBusy, resume, send, steer } from "./talk";
import { useTyped, without } from "./typed";
import { attach, encoded, setUploads, useUploads } from "./uploads";

/** Text answers a question that the run waits for. Anything else that waits is cancelled only on request. */
export function Composer({ disabled, steers }: { disabled: boolean; steers: boolean }) {
  const [draft = "", setDraft] = useTyped("message");
  const files = useUploads();
  const busy = useChat(isBusy);
  const canJoin = useChat((chat) => steers && chat.lines.length > 0 && !chat.joining);
  const blocking = useChat((chat) => chat.pending).filter((asked) => !asked.in_background);
  const question = blocking.length === 1 && !files.length && blocking[0]?.kind === "question" && blocking[0];
  const cancels = blocking.map(({ id }) => id);
  const [warnedOf, setWarnedOf] = useState("");
  const picker = useRef<HTMLInputElement>(null);
  const field = useRef<HTMLTextAreaElement>(null);
  const canSend =
    (!busy || (canJoin && !blocking.length)) && !disabled && (!!draft.trim() || files.length > 0);

  /** Only once the run has begun, so that a message which is refused is not lost. */
  function clear() {
    setDraft(without(draft));
    setUploads(useUploads.getState().filter((file) => !files.includes(file)));
  }

  function submit() {
    if (!canSend) return;
    if (busy) withFiles(join);
    else if (question) resume(useChat, { [question.id]: { decision: "answer", text: draft } }, clear);
    else if (cancels.length) setWarnedOf(`${cancels}`);
    else sendMessage();
  }

  function sendMessage() {
    setWarnedOf("");
    withFiles((message) => send(useChat, { ...message, cancels }, clear));
  }

  /** It can wait as long as a tool takes, so the field is freed at once, and filled again on a refusal. */
  async function join(message: { text: string }) {
    clear();
    if (await steer(useChat, message)) return;
    setDraft((now) => [message.text, now].filter(Boolean).join("\n"));
    setUploads([...files, ...useUploads.getState()]);
  }

  function withFiles(deliver: (message: { text: string; files: object[] }) => void) {
    Promise.all(files.map(encoded)).then(
      (files) => deliver({ text: draft, files }),
      (error) => useChat.setState({ refusal: messageOf(error) }),
    );
  }

  return (
    <>
      <Notices talk={useChat}>
        {canSend && warnedOf && warnedOf === `${cancels}` && (
          <div className="confirm">
            <Notice severity="warning">
              Not sent yet. A new message cancels what waits for you:{" "}
              {blocking.map(({ tool }) => tool).join(", ")}.
            </Notice>
            <div className="row">
              <Action onPress={sendMessage}>Cancel and send</Action>
              <Action className="quiet" onPress={() => setWarnedOf("")}>
                Keep waiting
              </Action>
            </div>
          </div>
        )}
      </Notices>
      <div className="composer">
        {files.length > 0 && <Uploads files={files} />}
        <IconButton
          icon={Paperclip}
          label="Attach files"
          disabled={disabled}
          onClick={() => picker.current?.click()}
        />
        <input
          ref={picker}
          type="file"
          multiple
          hidden
          onChange={(event) => {
            attach(event.target.files ?? []);
            event.target.value = "";
            field.current?.focus();
          }}
        />
        <textarea
          ref={field}
          data-home
          aria-label="Message"
          placeholder={
            question ? "Answer the question…" : busy && steers ? "Add to the run…" : "Write as a user would…"
          }
          rows={1}
          value={draft}
          disabled={disabled}
          onChange={(event) => setDraft(event.target.value)}
          onKeyDown={onEnter(submit)}
          onPaste={({ clipboardData }) =>
            clipboardData.types.includes("text/plain") || attach(clipboardData.files)
          }
        />
        <Action
          className="square primary"
          aria-label="Send"
          title="Send"
          disabled={!canSend}
          onPress={submit}
        >
          <ArrowUp />
        </Action>
      </div>
    </>
  );
}

function Uploads({ files }: { files: File[] }) {
  return (
    <ul className="files" aria-label="Attached files">
      {files.map((file, place) => (
        <li key={place} className="file-chip row">
          <span className="clip">{file.name}</span>
          <IconButton
            icon={X}
            label={`Remove ${file.name}`}
            onClick={() => setUploads(files.toSpliced(place, 1))}
          />
        </li>
      ))}
    </ul>
  );
}
