import { ArrowDown, Play, Square } from "lucide-react";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { Action } from "../ui/Action";
import { Notice } from "../ui/Notice";
import { Entry } from "./Entry";
import { Question } from "./Question";
import { ask, isBusy, resume, type Talk } from "./talk";

const SETTLING_MS = 500;
const NEAR_THE_END = 40;

/** False for a moment after `layout` changes, so that a card which slides under the pointer takes no click. */
function useSettled(layout: string) {
  const [settled, setSettled] = useState("");
  useEffect(() => {
    const timer = setTimeout(() => setSettled(layout), SETTLING_MS);
    return () => clearTimeout(timer);
  }, [layout]);
  return settled === layout;
}

export function Transcript({ talk, children }: { talk: Talk; children?: ReactNode }) {
  const { thread, lines, writing, pending, status, jobs, running, joining } = talk();
  const busy = talk(isBusy);
  const isSettled = useSettled(`${thread} ${lines.length} ${busy} ${pending.map(({ id }) => id)}`);
  const isUnfinished =
    !busy && !["", "done", "held"].includes(status) && pending.every((a) => a.in_background);
  const scroller = useRef<HTMLDivElement>(null);
  const [isAway, setAway] = useState(false);
  const toEnd = () => scroller.current?.scrollTo({ top: 0 }); // the column is reversed

  useEffect(() => {
    if (running || joining) scroller.current?.scrollTo({ top: 0 });
  }, [running, joining]);

  return (
    <div className="reading">
      <div
        ref={scroller}
        className="transcript"
        role="log"
        aria-label="Conversation"
        aria-busy={busy}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard
        tabIndex={0}
        onScroll={(event) => setAway(event.currentTarget.scrollTop < -NEAR_THE_END)}
      >
        <div className="lines">
          {lines.map((line) => (
            <Entry key={line.key} thread={thread} line={line} />
          ))}
          {Object.values(writing).map((line) => (
            <Entry key={line.frame} thread={thread} line={line} />
          ))}
          {joining && (
            <div className="entry is-user joining">
              <p className="said user" dir="auto">
                {joining}
              </p>
              <p className="hint">Joins the run at its next step</p>
            </div>
          )}
          {pending.map((asked) => (
            <Question key={asked.id} talk={talk} asked={asked} disabled={busy || !isSettled} />
          ))}
          {(busy || jobs.length > 0) && (
            <p className="row hint working">
              <span className="typing" /> {busy ? "Working…" : `In the background: ${jobs.join(", ")}`}
            </p>
          )}
          {isUnfinished && (
            <Action disabled={!isSettled} onPress={() => resume(talk)}>
              <Play /> Go on from here
            </Action>
          )}
          {children}
        </div>
      </div>
      {isAway && (
        <button type="button" className="button to-end" onClick={toEnd}>
          <ArrowDown /> Latest
        </button>
      )}
    </div>
  );
}

/** It has a place of its own, where no button that starts a run has been. */
export function Stop({ talk }: { talk: Talk }) {
  const canStop = talk((state) => isBusy(state) || state.jobs.length > 0);
  return canStop ? (
    <Action onPress={() => ask(talk, "chat/stop")}>
      <Square /> Stop
    </Action>
  ) : null;
}

export function Notices({ talk, children }: { talk: Talk; children?: ReactNode }) {
  const refusal = talk((state) => state.refusal);
  const news = talk((state) => state.news);
  const otherTeam = talk((state) => state.other_team);
  return (
    <div className="notices" role="alert">
      {otherTeam && (
        <Notice severity="warning">
          Another team ran this thread, for this one has no {otherTeam}. Here it would go on with this team.
        </Notice>
      )}
      {news && <Notice severity="warning">{news}</Notice>}
      {refusal && <Notice severity="error">{refusal}</Notice>}
      {children}
    </div>
  );
}
