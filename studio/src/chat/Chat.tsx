import { Inbox, ListTree, MessagesSquare, SquarePen } from "lucide-react";
import type { DragEvent } from "react";
import { showInInbox, showTrace } from "../shell/view";
import type { TeamView } from "../types";
import { Action } from "../ui/Action";
import { Placeholder } from "../ui/Placeholder";
import { Composer } from "./Composer";
import { isBusy, startAfresh, useChat } from "./state";
import { Stop, Transcript } from "./Transcript";
import { attach } from "./uploads";

function onDrag(event: DragEvent) {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault(); // or the browser would leave the page for the file
  if (event.type === "drop") attach(event.dataTransfer.files);
}

export function Chat({ team }: { team: TeamView }) {
  const { thread, lines, holder, spent } = useChat();
  const busy = useChat(isBusy);
  const isEmpty = !lines.length && !busy;
  return (
    <section className="pane chat" aria-label="Chat" data-keeps-focus onDragOver={onDrag} onDrop={onDrag}>
      <div className="pane-head">
        <h2>Chat</h2>
        <Stop talk={useChat} />
        <Action
          className="square quiet"
          aria-label="Open this chat’s trace"
          title="Open this chat’s trace"
          disabled={!lines.length}
          onPress={() => showTrace(thread)}
        >
          <ListTree />
        </Action>
        <Action
          className="square quiet"
          aria-label="New chat"
          title="New chat"
          disabled={isEmpty}
          onPress={startAfresh}
        >
          <SquarePen />
        </Action>
      </div>
      {isEmpty ? (
        <Placeholder icon={MessagesSquare} title="Talk to your team">
          {team.boxes.length > 1
            ? "It runs as it stands on the canvas, and the path that it takes lights up."
            : `${team.unreadable ? "Mend the file" : "Add an agent"}, then try it here.`}
        </Placeholder>
      ) : (
        <Transcript talk={useChat}>
          {holder && !busy && (
            <Action onPress={() => showInInbox(thread)}>
              <Inbox /> <span className="clip">Reply as {holder} in the inbox</span>
            </Action>
          )}
        </Transcript>
      )}
      <Composer disabled={team.boxes.length < 2} steers={team.steers} />
      <p className="clip hint spent">{spent}</p>
    </section>
  );
}
