import { ArrowUp, ListTree } from "lucide-react";
import { useEffect, useLayoutEffect, useState } from "react";
import { isServed } from "../api";
import { onEnter } from "../chat/keys";
import { Notices, Stop, Transcript } from "../chat/Transcript";
import { ask, blank, createTalk, open } from "../chat/talk";
import { useTyped, without } from "../chat/typed";
import { showTrace } from "../shell/view";
import { Action } from "../ui/Action";
import { statusWords } from "../ui/status";
import { HandBack } from "./HandBack";
import type { Item } from "./types";

const useOpened = createTalk("");

/** It stays open when it leaves the list, so that its reader sees what came of a decision. */
export function OpenThread({ thread, item }: { thread: string; item: Item | undefined }) {
  const { status, holder, lines, pending } = useOpened();
  const [owner, setOwner] = useState("");
  const title = lines.find((line) => line.kind === "user")?.text || item?.title || thread;
  const standing = holder ? `With ${holder}` : statusWords[pending.length ? "paused" : status];

  useEffect(() => item && setOwner(item.owner), [item]);
  useLayoutEffect(() => {
    open(useOpened, thread);
    return () => useOpened.setState(blank(""));
  }, [thread]);

  return (
    <>
      <section
        className={holder ? "pane opened" : "pane opened wide"}
        aria-label="Thread"
        tabIndex={-1}
        data-home
      >
        <div className="pane-head tall">
          <div className="titles">
            <h2 className="clip">{title}</h2>
            <p className="clip muted">{[standing, owner, thread].filter(Boolean).join(" · ")}</p>
          </div>
          <Stop talk={useOpened} />
          {!isServed && (
            <Action onPress={() => showTrace(thread)}>
              <ListTree /> Open the trace
            </Action>
          )}
        </div>
        <Transcript talk={useOpened} />
        <Notices talk={useOpened} />
        <Reply thread={thread} isHeld={!!holder} />
      </section>
      {holder && <HandBack talk={useOpened} thread={thread} />}
    </>
  );
}

/** What is typed stays on show if the thread is taken away meanwhile. */
function Reply({ thread, isHeld }: { thread: string; isHeld: boolean }) {
  const [text = "", setText] = useTyped(thread, "reply");
  const [isSending, setSending] = useState(false);
  const canSend = !!text.trim() && !isSending;

  async function send() {
    if (!canSend) return;
    setSending(true);
    if (await ask(useOpened, "inbox/post", { text })) setText(without(text));
    setSending(false);
  }

  if (!isHeld && !text) return null;
  return (
    <div className="composer">
      <textarea
        aria-label="Reply"
        placeholder="Reply to the user…"
        rows={1}
        value={text}
        onChange={(event) => setText(event.target.value)}
        onKeyDown={onEnter(send)}
      />
      <Action className="square primary" aria-label="Send" title="Send" disabled={!canSend} onPress={send}>
        <ArrowUp />
      </Action>
    </div>
  );
}
