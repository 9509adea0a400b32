import { Hand } from "lucide-react";
import { resume, useChat } from "./state";
import type { Decision, Pending } from "./types";

const wording = {
  approval: { asks: "wants to run", yes: "Approve", no: "Reject" },
  question: { asks: "has a question from", yes: "Answer", no: "Decline" },
  unknown: { asks: "may already have run", yes: "Run again", no: "Do not repeat" },
};

/** A call that waits for a person. Its arguments can be edited before it is approved. */
export function Question({ asked, disabled }: { asked: Pending; disabled: boolean }) {
  const isQuestion = asked.kind === "question";
  const initial = isQuestion ? "" : asked.arguments;
  const text = useChat((chat) => chat.typed[asked.id] ?? initial);
  const setText = (text: string) =>
    useChat.setState(({ typed }) => ({ typed: { ...typed, [asked.id]: text } }));
  const { asks, yes, no } = wording[asked.kind];
  const decide = (decision: Decision["decision"], text?: string) =>
    resume({ [asked.id]: { decision, text } });
  return (
    <fieldset className="question" disabled={disabled} aria-label={`Decide on ${asked.tool}`}>
      <p className="row">
        <Hand />
        <span>
          <strong>{asked.agent}</strong> {asks} <code>{asked.tool}</code>
        </span>
      </p>
      {asked.question && <p className="said">{asked.question}</p>}
      <textarea
        className={isQuestion ? "" : "mono"}
        aria-label={isQuestion ? "Your answer" : "Arguments"}
        spellCheck={false}
        value={text}
        onChange={(event) => setText(event.target.value)}
      />
      <div className="row">
        <button
          type="button"
          className="button primary"
          onClick={() => decide(isQuestion ? "answer" : "approve", text === initial ? undefined : text)}
        >
          {yes}
        </button>
        <button type="button" className="button" onClick={() => decide("reject")}>
          {no}
        </button>
      </div>
    </fieldset>
  );
}
