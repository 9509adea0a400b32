import { ChevronLeft, Trash2 } from "lucide-react";
import { useEffect, useRef } from "react";
import { remove, type Selection, select, useTeam } from "../team";
import type { Arrow, Box, TeamView } from "../types";
import { IconButton } from "../ui/IconButton";
import { Notice } from "../ui/Notice";
import { Connections } from "./Connections";
import { Fields } from "./Fields";
import { Overview } from "./Overview";

export function Inspector({ team }: { team: TeamView }) {
  const { selection } = useTeam();
  const subject = [...team.boxes, ...team.arrows].find(({ id }) => id === selection?.id);
  const isTeamWide = subject?.kind === "trigger" || subject?.kind === "start";
  return (
    <section className="pane inspector" aria-label="Inspector">
      {selection && subject && !isTeamWide ? (
        <Details key={selection.serial} team={team} subject={subject} selection={selection} />
      ) : (
        <Overview team={team} />
      )}
    </section>
  );
}

type Props = { team: TeamView; subject: Box | Arrow; selection: Selection };

function Details({ team, subject, selection }: Props) {
  const isBox = "name" in subject;
  const heading = useRef<HTMLHeadingElement>(null);
  // Someone on the keyboard would otherwise have to tab through the rest of the canvas to get here.
  useEffect(() => {
    if (document.activeElement?.matches("body, :focus-visible")) heading.current?.focus();
  }, []);
  return (
    <>
      <div className="pane-head">
        <IconButton icon={ChevronLeft} label="Back to the team" onClick={() => select()} />
        <h2 className="clip" ref={heading} tabIndex={-1}>
          {isBox ? subject.name : subject.title}
        </h2>
        {subject.fields.some((field) => !field.locked) && (
          <IconButton
            icon={Trash2}
            label={`Delete ${isBox ? subject.kind : "edge"}`}
            onClick={() => remove(selection)}
          />
        )}
      </div>
      <div className="pane-body stack">
        {team.findings
          .filter((finding) => finding.subject === subject.id)
          .map(({ severity, message }) => (
            <Notice key={message} severity={severity}>
              {message}
            </Notice>
          ))}
        {!subject.fields.length && <p className="muted">This has no settings that the studio can show.</p>}
        <Fields fields={subject.fields} selection={selection}>
          {isBox && <Connections team={team} box={subject} selection={selection} />}
        </Fields>
      </div>
    </>
  );
}
