import { ListTree, MessagesSquare, Play, SquarePen } from "lucide-react";
import { showTrace } from "../shell/view";
import type { TeamView } from "../types";
import { IconButton } from "../ui/IconButton";
import { Notice } from "../ui/Notice";
import { Placeholder } from "../ui/Placeholder";
import { Composer } from "./Composer";
import { Entry } from "./Entry";
import { Question } from "./Question";
import { isBusy, resume, startAfresh, useChat } from "./state";

export function Chat({ team }: { team: TeamView }) {
  const { thread, lines, writing, pending, status, refusal } = useChat();
  const running = useChat(isBusy);
  const isUnfinished = !running && !pending.length && !["", "done", "held"].includes(status);
  const isEmpty = !lines.length && !running;
  return (
    <section className="pane chat" aria-label="Chat">
      <div className="pane-head">
        <h2>Chat</h2>
        <IconButton
          icon={ListTree}
          label="Open this chat’s trace"
          disabled={!lines.length}
          onClick={() => showTrace(thread)}
        />
        <IconButton icon={SquarePen} label="New chat" disabled={isEmpty} onClick={startAfresh} />
      </div>
      {isEmpty ? (
        <Placeholder icon={MessagesSquare} title="Talk to your team">
          {team.boxes.length > 1
            ? "It runs as it stands on the canvas, and the path that it takes lights up."
            : `${team.unreadable ? "Mend the file" : "Add an agent"}, then try it here.`}
        </Placeholder>
      ) : (
        // biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard
        <div className="transcript" role="log" aria-label="Conversation" aria-busy={running} tabIndex={0}>
          <div className="lines">
            {lines.map((line) => (
              <Entry key={line.key} line={line} />
            ))}
            {Object.values(writing).map((line) => (
              <Entry key={line.frame} line={line} />
            ))}
            {pending.map((asked) => (
              <Question key={asked.id} asked={asked} disabled={running} />
            ))}
            {running && <span className="typing" role="img" aria-label="Working" />}
            {isUnfinished && (
              <button type="button" className="button" onClick={() => resume()}>
                <Play /> Go on from here
              </button>
            )}
          </div>
        </div>
      )}
      <div className="refusal" role="alert">
        {refusal && <Notice severity="error">{refusal}</Notice>}
      </div>
      <Composer disabled={team.boxes.length < 2} />
    </section>
  );
}
