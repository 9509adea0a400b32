import { Columns2, GitBranch, ListTree, MessagesSquare, MousePointerClick } from "lucide-react";
import { openThread } from "../chat/state";
import { addressOfStep } from "../shell/address";
import { showChat, showStep, useView } from "../shell/view";
import { Placeholder, Waiting } from "../ui/Placeholder";
import { Comparison } from "./Comparison";
import { useTrace } from "./load";
import { StepDetails } from "./StepDetails";
import { ThreadList } from "./ThreadList";
import type { Trace } from "./types";
import { Waterfall } from "./Waterfall";

export function Traces() {
  const thread = useView((view) => view.traced);
  const compared = useView((view) => view.compared);
  if (thread && compared) return <Comparison before={compared} after={thread} />;
  return (
    <div className="panes traces" data-keeps-focus>
      <ThreadList current={thread} />
      {thread ? (
        <OpenTrace key={thread} thread={thread} />
      ) : (
        <section className="pane wide" aria-label="Trace" tabIndex={-1} data-home>
          <Placeholder icon={ListTree} title="See why it routed as it did">
            Choose a thread to see its agents, model calls and tools, and what each agent was shown.
          </Placeholder>
        </section>
      )}
    </div>
  );
}

function OpenTrace({ thread }: { thread: string }) {
  const { data: trace, error } = useTrace(thread);
  const step = useView((view) => view.step);

  function openInChat() {
    openThread(thread);
    showChat();
  }

  return (
    <>
      <section className={trace ? "pane trace" : "pane wide"} aria-label="Trace" tabIndex={-1} data-home>
        {trace ? (
          <>
            <div className="pane-head tall">
              <div className="titles">
                <h2 className="clip">{trace.title}</h2>
                <p className="clip muted">{trace.summary}</p>
              </div>
              {!trace.is_eval && (
                <button type="button" className="button" onClick={openInChat}>
                  <MessagesSquare /> Open in chat
                </button>
              )}
            </div>
            <Origin trace={trace} />
            <Waterfall rows={trace.rows} current={step} onChoose={showStep} />
          </>
        ) : (
          <Waiting what="the trace" error={error?.message} />
        )}
      </section>
      {trace && (
        <section className="pane step" aria-label="Step">
          {step ? (
            <StepDetails key={step} thread={thread} id={step} isReadOnly={trace.is_eval} />
          ) : (
            <Placeholder icon={MousePointerClick} title="Choose a step">
              See exactly what its agent was shown{!trace.is_eval && ", or run again from there"}.
            </Placeholder>
          )}
        </section>
      )}
    </>
  );
}

function Origin({ trace: { parent, other_team, is_eval } }: { trace: Trace }) {
  if (is_eval) return <p className="row origin">From a run of the eval cases, in which no tool was run.</p>;
  if (!parent)
    return other_team && <p className="row origin">Run by another team: this one has no {other_team}.</p>;
  return (
    <p className="row origin">
      <GitBranch />
      <span className="clip">
        A fork of <a href={addressOfStep(parent.id, "")}>{parent.id}</a>
      </span>
      <button
        type="button"
        className="button aside"
        onClick={() => useView.setState({ compared: parent.id })}
      >
        <Columns2 /> Compare
      </button>
    </p>
  );
}
