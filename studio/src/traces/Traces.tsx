import { ListTree, MessagesSquare, MousePointerClick } from "lucide-react";
import useSWR from "swr";
import { POLL_MS, query } from "../api";
import { openThread } from "../chat/state";
import { showChat, showStep, useView } from "../shell/view";
import { Placeholder, Waiting } from "../ui/Placeholder";
import { StepDetails } from "./StepDetails";
import { ThreadList } from "./ThreadList";
import type { Trace } from "./types";
import { Waterfall } from "./Waterfall";

export function Traces() {
  const thread = useView((view) => view.traced);
  return (
    <div className="panes traces">
      <ThreadList current={thread} />
      {thread ? (
        <OpenTrace key={thread} thread={thread} />
      ) : (
        <section className="pane wide" aria-label="Trace">
          <Placeholder icon={ListTree} title="See why it routed as it did">
            Choose a thread to see its agents, model calls and tools, and what each agent was shown.
          </Placeholder>
        </section>
      )}
    </div>
  );
}

function OpenTrace({ thread }: { thread: string }) {
  const { data: trace, error } = useSWR<Trace, Error>(query("trace", { thread }), {
    refreshInterval: (latest) => (latest?.status === "running" ? POLL_MS : 0),
  });
  const step = useView((view) => view.step);

  function openInChat() {
    openThread(thread);
    showChat();
  }

  if (!trace) {
    return (
      <section className="pane wide" aria-label="Trace">
        <Waiting what="the trace" error={error?.message} />
      </section>
    );
  }
  return (
    <>
      <section className="pane trace" aria-label="Trace">
        <div className="pane-head tall">
          <div className="titles">
            <h2 className="clip">{trace.title}</h2>
            <p className="clip muted">{trace.summary}</p>
          </div>
          <button type="button" className="button" onClick={openInChat}>
            <MessagesSquare /> Open in chat
          </button>
        </div>
        <Waterfall rows={trace.rows} current={step} onChoose={showStep} />
      </section>
      <section className="pane step" aria-label="Step">
        {step ? (
          <StepDetails key={step} thread={thread} id={step} />
        ) : (
          <Placeholder icon={MousePointerClick} title="Choose a step">
            See exactly what its agent was shown, or run again from there.
          </Placeholder>
        )}
      </section>
    </>
  );
}
