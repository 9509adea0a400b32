import { Undo2 } from "lucide-react";
import { useState } from "react";
import useSWR from "swr";
import { query } from "../api";
import { ask, resume, type Talk } from "../chat/talk";
import { useTyped } from "../chat/typed";
import { Action } from "../ui/Action";
import { Notice } from "../ui/Notice";
import type { Target } from "./types";

const labelOf = ({ agent, via }: Target) => (via ? `${agent}, as if from ${via}` : agent);

export function HandBack({ talk, thread }: { talk: Talk; thread: string }) {
  const { data: targets = [], error } = useSWR<Target[], Error>(query("inbox/targets", { thread }));
  const [chosen, setChosen] = useTyped(thread, "target");
  const [note = "", setNote] = useTyped(thread, "note");
  const [speaksFirst, setSpeaksFirst] = useState(false);
  const [isSending, setSending] = useState(false);
  const target = targets.find((target) => labelOf(target) === chosen) ?? targets[0];

  async function handBack() {
    setSending(true);
    const isDone = await ask(talk, "inbox/hand-back", { ...target, note });
    setSending(false);
    if (!isDone) return;
    setNote();
    setChosen();
    if (speaksFirst && talk.getState().thread === thread) resume(talk);
  }

  return (
    <section className="pane hand-back" aria-label="Hand back">
      <div className="pane-head tall">
        <h2>Hand back</h2>
      </div>
      <div className="pane-body stack">
        {error && <Notice severity="error">{error.message}</Notice>}
        <label className="labelled">
          To
          <select value={target ? labelOf(target) : ""} onChange={(event) => setChosen(event.target.value)}>
            {targets.map(labelOf).map((label) => (
              <option key={label}>{label}</option>
            ))}
          </select>
        </label>
        <label className="labelled">
          Note for the agent
          <textarea
            placeholder="What you did, and what is left"
            rows={4}
            value={note}
            onChange={(event) => setNote(event.target.value)}
          />
        </label>
        <label className="pick">
          <input
            type="checkbox"
            checked={speaksFirst}
            onChange={(event) => setSpeaksFirst(event.target.checked)}
          />
          Have the agent speak now
        </label>
        <Action className="primary" disabled={!target || isSending} onPress={handBack}>
          <Undo2 /> Hand back
        </Action>
        <p className="hint">
          The agent reads your note, and as much of the thread as the edges to it allow. The user is not sent
          the note.
        </p>
      </div>
    </section>
  );
}
