import { useEffect, useState } from "react";
import useSWR from "swr";
import { query } from "../api";
import { Waiting } from "../ui/Placeholder";
import { StepActions } from "./StepActions";
import type { Block, Section, Step, Trace } from "./types";

const LATEST = 40; // a long conversation starts folded to its first block and this many last ones

/** `side` names its half of a comparison. */
type Props = { thread: string; id: string; isReadOnly: boolean; side?: string };

export function StepDetails({ thread, id, isReadOnly, side }: Props) {
  const { data: step, error, mutate } = useSWR<Step, Error>(query("trace/step", { thread, step: id }));
  const rows = useSWR<Trace>(query("trace", { thread }), { revalidateOnMount: false }).data?.rows;
  useEffect(() => void (step && mutate()), [rows]); // a step that is under way changes with its trace
  if (!step) return <Waiting what="the step" error={error?.message} />;
  return (
    <>
      <div className="pane-head tall">
        <div className="titles">
          <h2 className="clip">{step.title}</h2>
          <p className="clip muted">{step.summary}</p>
        </div>
      </div>
      <section
        className="pane-body stack"
        aria-label={side ? `What happened: ${side}` : "What happened"}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard
        tabIndex={0}
      >
        {step.sections.map((section) => (
          <Blocks key={section.title} section={section} />
        ))}
      </section>
      {step.can_fork && !isReadOnly && <StepActions place={{ thread, step: id }} step={step} />}
    </>
  );
}

function Blocks({ section: { title, note, blocks, withheld } }: { section: Section }) {
  const [folded, setFolded] = useState(blocks.length > LATEST + 10 ? blocks.length - LATEST - 1 : 0);
  return (
    <div className={withheld ? "blocks withheld" : "blocks"}>
      <h3>{title}</h3>
      {note && <p className="muted">{note}</p>}
      {blocks.slice(0, 1).map(quoted)}
      {folded > 0 && (
        <button type="button" className="button" onClick={() => setFolded(0)}>
          Show {folded.toLocaleString()} more
        </button>
      )}
      {blocks.slice(1 + folded).map(quoted)}
    </div>
  );
}

function quoted({ label, text, code }: Block, index: number) {
  return (
    <div key={index} className="block">
      {label && <span className="author">{label}</span>}
      <p className={code ? "said mono" : "said"}>{text}</p>
    </div>
  );
}
