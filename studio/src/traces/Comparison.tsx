import { ArrowLeft } from "lucide-react";
import { useState } from "react";
import { addressOfStep } from "../shell/address";
import { useView } from "../shell/view";
import { Waiting } from "../ui/Placeholder";
import { statusWords } from "../ui/status";
import { useTrace } from "./load";
import { StepDetails } from "./StepDetails";
import { Waterfall } from "./Waterfall";

/** A fork beside its parent, or an eval case beside its run before. */
export function Comparison({ before, after }: { before: string; after: string }) {
  const parent = useTrace(after).data?.parent;
  const shared = parent?.id === before ? parent.shared : 0;
  return (
    <div className="comparison" data-keeps-focus>
      <div className="pane-head">
        <button
          type="button"
          className="button quiet"
          data-home
          onClick={() => useView.setState({ compared: "" })}
        >
          <ArrowLeft /> Back to the trace
        </button>
        {shared > 0 && <p className="hint aside">Steps from before the fork are grey.</p>}
      </div>
      <div className="panes">
        <Side key={before} thread={before} name={shared ? "Parent" : "Before"} shared={shared} />
        <Side key={after} thread={after} name={shared ? "Fork" : "After"} shared={shared} />
      </div>
    </div>
  );
}

function Side({ thread, name, shared }: { thread: string; name: string; shared: number }) {
  const { data: trace, error } = useTrace(thread);
  const [step, setStep] = useState("");
  return (
    <section className="pane trace" aria-label={name}>
      {trace ? (
        <>
          <div className="pane-head tall">
            <div className="titles">
              <h2 className="clip">
                {name} <a href={addressOfStep(thread, step)}>{thread}</a>
              </h2>
              <p className="clip muted">
                {statusWords[trace.status]} · {trace.summary}
              </p>
            </div>
          </div>
          <Waterfall rows={trace.rows} current={step} onChoose={setStep} shared={shared} name={name} />
          <div className="pane beneath">
            {step ? (
              <StepDetails key={step} thread={thread} id={step} isReadOnly side={name} />
            ) : (
              // biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard
              <div className="pane-body" tabIndex={0}>
                <h3>How it ended</h3>
                <p className="said">{trace.outcome || statusWords[trace.status]}</p>
              </div>
            )}
          </div>
        </>
      ) : (
        <Waiting what="the trace" error={error?.message} />
      )}
    </section>
  );
}
