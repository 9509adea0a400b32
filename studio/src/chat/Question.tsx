import { Clock, Hand } from "lucide-react";
import { useState } from "react";
import { Action } from "../ui/Action";
import { dateOf, useFromNow } from "../ui/time";
import { onEnter } from "./keys";
import { resume, type Talk } from "./talk";
import { useTyped } from "./typed";
import type { Decision, Waiting } from "./types";

const wording = {
  approval: { asks: "wants to run", yes: "Approve", no: "Reject" },
  question: { asks: "has a question from", yes: "Answer", no: "Decline" },
  unknown: { asks: "may already have run", yes: "Run again", no: "Do not repeat" },
};

type Props = { talk: Talk; asked: Waiting; disabled: boolean };

type Decide = (decision: Decision["decision"], text?: string) => void;

type PartProps = { thread: string; asked: Waiting; disabled: boolean; decide: Decide };

/** A call that waits for a person. Its arguments can be edited before it is approved. */
export function Question({ talk, asked, disabled }: Props) {
  const thread = talk((state) => state.thread);
  const [typed, setTyped] = useTyped(thread, asked.id);
  const [isRejecting, setRejecting] = useState(false);
  const { asks, yes, no } = wording[asked.kind];
  const isQuestion = asked.kind === "question";
  const isEdited = !isQuestion && typed !== undefined && typed !== asked.arguments;
  const decide: Decide = (decision, text) =>
    disabled || resume(talk, { [asked.id]: { decision, text } }, () => setTyped());
  const answer = () => typed?.trim() && decide("answer", typed);

  return (
    <fieldset className="question" aria-label={`Decide on ${asked.tool}`}>
      <p className="row">
        <Hand />
        <span>
          <strong>{asked.agent}</strong> {asks} <code>{asked.tool}</code>
        </span>
      </p>
      {asked.question && <p className="said">{asked.question}</p>}
      {!isQuestion && (
        <textarea
          className="mono"
          aria-label="Arguments"
          spellCheck={false}
          rows={Math.min(asked.arguments.split("\n").length, 12)}
          value={typed ?? asked.arguments}
          onChange={(event) => setTyped(event.target.value)}
        />
      )}
      {isQuestion && !asked.choices.length && (
        <textarea
          aria-label="Your answer"
          placeholder={asked.form ? `Answer with ${asked.form}` : "Your answer"}
          rows={1}
          value={typed ?? ""}
          onChange={(event) => setTyped(event.target.value)}
          onKeyDown={onEnter(answer)}
        />
      )}
      {isRejecting ? (
        <Rejection {...{ thread, asked, disabled, decide }} onBack={() => setRejecting(false)} />
      ) : (
        <div className="row">
          {asked.choices.map((choice) => (
            <Action key={choice} disabled={disabled} onPress={() => decide("answer", choice)}>
              {choice}
            </Action>
          ))}
          {!asked.choices.length && (
            <Action
              className="primary"
              disabled={disabled || (isQuestion && !typed?.trim())}
              onPress={isQuestion ? answer : () => decide("approve", isEdited ? typed : undefined)}
            >
              {yes}
            </Action>
          )}
          <Action
            className={isQuestion ? "quiet" : ""}
            disabled={disabled}
            onPress={() => setRejecting(true)}
          >
            {no}
          </Action>
          {isEdited && (
            <Action
              className="quiet aside"
              title="Go back to the agent’s arguments"
              onPress={() => setTyped()}
            >
              Undo edits
            </Action>
          )}
        </div>
      )}
      <Terms asked={asked} />
    </fieldset>
  );
}

function Rejection({ thread, asked, disabled, decide, onBack }: PartProps & { onBack: () => void }) {
  const [reason = "", setReason] = useTyped(thread, asked.id, "reason");
  const reject = () => decide("reject", reason);
  return (
    <>
      <textarea
        // biome-ignore lint/a11y/noAutofocus: it takes the place of the button that had the focus
        autoFocus
        aria-label="Reason"
        placeholder={`Tell ${asked.agent} why (optional)`}
        rows={1}
        value={reason}
        onChange={(event) => setReason(event.target.value)}
        onKeyDown={onEnter(reject)}
      />
      <div className="row">
        <Action className="danger" disabled={disabled} onPress={reject}>
          {wording[asked.kind].no}
        </Action>
        <Action onPress={onBack}>Back</Action>
      </div>
    </>
  );
}

function Terms({ asked: { deadline, in_background } }: { asked: Waiting }) {
  const fromNow = useFromNow();
  if (!deadline && !in_background) return null;
  const expiry = deadline && `${deadline * 1000 > Date.now() ? "Expires" : "Expired"} ${fromNow(deadline)}.`;
  return (
    <p className="row hint" title={deadline ? dateOf(deadline) : undefined}>
      <Clock /> {in_background && "The conversation can go on meanwhile."} {expiry}
    </p>
  );
}
