import { CircleCheck, FlaskConical, GitBranch } from "lucide-react";
import { type SubmitEvent, useRef, useState } from "react";
import { messageOf, post } from "../api";
import { openThread, useChat } from "../chat/state";
import { resume } from "../chat/talk";
import { showChat, useView } from "../shell/view";
import { Notice } from "../ui/Notice";
import type { Step } from "./types";

type Props = { place: { thread: string; step: string }; step: Step };

export function StepActions({ place, step }: Props) {
  const [isAsking, setAsking] = useState(false);
  const [savedTo, setSavedTo] = useState("");
  const [refusal, setRefusal] = useState("");
  const isWorking = useRef(false); // a double click must not fork, or add the case, twice

  async function attempt(work: () => Promise<void>) {
    if (isWorking.current) return;
    isWorking.current = true;
    setRefusal("");
    await work().catch((error) => setRefusal(messageOf(error)));
    isWorking.current = false;
  }

  async function fork() {
    const thread = await post<string>("trace/fork", place);
    await openThread(thread);
    useView.setState({ traced: thread, step: "" });
    showChat();
    resume(useChat);
  }

  function onSubmit(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    attempt(() => saveCase(new FormData(event.currentTarget)));
  }

  async function saveCase(form: FormData) {
    setSavedTo(
      await post<string>("trace/case", { ...place, agent: form.get("agent"), with_tools: form.has("tools") }),
    );
    setAsking(false);
  }

  return (
    <div className="actions">
      <div className="row">
        <button type="button" className="button primary" onClick={() => attempt(fork)}>
          <GitBranch /> Fork and run again
        </button>
        <button
          type="button"
          className="button"
          aria-expanded={isAsking}
          onClick={() => setAsking(!isAsking)}
        >
          <FlaskConical /> Save as eval case
        </button>
      </div>
      {isAsking && (
        <form className="stack" onSubmit={onSubmit}>
          <label className="labelled">
            This turn should end with
            <select name="agent" defaultValue={step.answered_by}>
              {step.agents.map((name) => (
                <option key={name}>{name}</option>
              ))}
            </select>
          </label>
          <label className="pick">
            <input type="checkbox" name="tools" /> Expect the same tools
          </label>
          <button type="submit" className="button">
            Add the case
          </button>
        </form>
      )}
      <div role="status">
        {refusal ? (
          <Notice severity="error">{refusal}</Notice>
        ) : savedTo ? (
          <p className="row muted passed">
            <CircleCheck /> Added to {savedTo}
          </p>
        ) : (
          !isAsking && (
            <p className="hint">
              A fork uses the team on the canvas. Tools from this step on run again, for real.
            </p>
          )
        )}
      </div>
    </div>
  );
}
