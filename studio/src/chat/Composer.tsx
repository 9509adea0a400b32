import { ArrowUp, Square } from "lucide-react";
import type { KeyboardEvent } from "react";
import { IconButton } from "../ui/IconButton";
import { isBusy, send, stop, useChat } from "./state";

function onKeyDown(event: KeyboardEvent) {
  if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
  event.preventDefault();
  send();
}

export function Composer({ disabled }: { disabled: boolean }) {
  const draft = useChat((chat) => chat.draft);
  const running = useChat(isBusy);
  return (
    <div className="composer">
      <textarea
        aria-label="Message"
        placeholder="Write as a user would…"
        rows={1}
        value={draft}
        disabled={disabled}
        onChange={(event) => useChat.setState({ draft: event.target.value })}
        onKeyDown={onKeyDown}
      />
      {running ? (
        <IconButton icon={Square} label="Stop" className="" onClick={stop} />
      ) : (
        <IconButton icon={ArrowUp} label="Send" className="primary" disabled={!draft.trim()} onClick={send} />
      )}
    </div>
  );
}
