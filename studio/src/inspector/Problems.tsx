import { CircleCheck } from "lucide-react";
import { select } from "../team";
import { discard, fieldOf, insist, type Typed, useUnapplied } from "../typed";
import type { TeamView } from "../types";
import { Notice } from "../ui/Notice";

export const refusalId = ({ subject, key }: Typed) => `refusal/${subject}/${key}`;

/** Below the form, so that a problem which appears moves no field. With a `subject`, only its findings. */
export function Problems({ team, subject }: { team: TeamView; subject: string | undefined }) {
  const { stuck } = useUnapplied(team);
  const findings = team.findings.filter((finding) => !subject || finding.subject === subject);
  const elsewhere = team.findings.length - findings.length;
  if (team.boxes.length < 2 && !stuck.length) return null;
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: it scrolls
    <section className="problems" aria-label="Problems" aria-live="polite" tabIndex={0}>
      {stuck.map((entry) => (
        <Unapplied
          key={refusalId(entry)}
          team={team}
          entry={entry}
          isHere={entry.subject === (subject ?? "team")}
        />
      ))}
      {findings.map((finding) => {
        const key = finding.subject + finding.message;
        const notice = <Notice severity={finding.severity}>{finding.message}</Notice>;
        return subject || finding.subject === "team" ? (
          <div key={key}>{notice}</div>
        ) : (
          <button key={key} type="button" className="brief" onClick={() => select(finding.subject)}>
            {notice}
          </button>
        );
      })}
      {elsewhere > 0 && (
        <button type="button" className="link" onClick={() => select()}>
          {elsewhere === 1 ? "1 problem" : `${elsewhere} problems`} elsewhere in the team
        </button>
      )}
      {!stuck.length && !team.findings.length && (
        <p className="row muted passed">
          <CircleCheck /> No problems found
        </p>
      )}
    </section>
  );
}

function Unapplied({ team, entry, isHere }: { team: TeamView; entry: Typed; isHere: boolean }) {
  const field = fieldOf(team, entry);
  const held = field && String(field.value);
  const clashes = held !== undefined && held !== entry.was;
  return (
    <div className="unapplied">
      <Notice severity="error">
        <strong>{entry.title} is not applied.</strong>{" "}
        <span id={refusalId(entry)}>{field ? entry.refusal : "The file no longer has it. You typed:"}</span>
      </Notice>
      {!field && <textarea readOnly aria-label={`What you typed in ${entry.title}`} value={entry.value} />}
      {clashes && <textarea readOnly aria-label={`What the file has in ${entry.title}`} value={held} />}
      <div className="row">
        {field && !isHere && (
          <button type="button" className="button" onClick={() => select(entry.subject)}>
            Show
          </button>
        )}
        {clashes && (
          <button type="button" className="button" onClick={() => insist(entry, held)}>
            Keep mine
          </button>
        )}
        <button type="button" className="button" onClick={() => discard(entry)}>
          Discard mine
        </button>
      </div>
    </div>
  );
}
