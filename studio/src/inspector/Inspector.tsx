import { ChevronLeft, Focus, Trash2 } from "lucide-react";
import { useEffect, useRef } from "react";
import { centreOn, useCentre } from "../canvas/neighbours";
import { isFocusFree, keepFocusInSight } from "../shell/focus";
import { leave } from "../shell/shortcuts";
import { remove, type Selection, titleOf, useTeam } from "../team";
import { subjectOf } from "../typed";
import type { Arrow, Box, TeamView } from "../types";
import { IconButton } from "../ui/IconButton";
import { Connections } from "./Connections";
import { Fields } from "./Fields";
import { Overview } from "./Overview";
import { Problems } from "./Problems";

export function Inspector({ team }: { team: TeamView }) {
  const { selection } = useTeam();
  const chosen = selection && subjectOf(team, selection.id);
  const subject = chosen?.kind === "trigger" || chosen?.kind === "start" ? undefined : chosen;
  return (
    <section className="pane inspector" aria-label="Inspector">
      {selection && subject ? (
        <Details key={selection.serial} team={team} subject={subject} selection={selection} />
      ) : (
        <Overview team={team} />
      )}
      <Problems team={team} subject={subject?.id} />
    </section>
  );
}

type Props = { team: TeamView; subject: Box | Arrow; selection: Selection };

function Details({ team, subject, selection }: Props) {
  const isBox = "name" in subject;
  const isCentre = useCentre((state) => state.centre?.id === subject.id);
  const heading = useRef<HTMLHeadingElement>(null);
  // Someone on the keyboard would otherwise have to tab through the rest of the canvas to get here.
  useEffect(() => {
    if (isFocusFree() || document.activeElement?.matches(":focus-visible")) heading.current?.focus();
  }, []);
  return (
    <>
      <div className="pane-head">
        <IconButton icon={ChevronLeft} label="Back to the team" onClick={leave} />
        <h2 className="clip" ref={heading} tabIndex={-1} title={titleOf(subject)}>
          {titleOf(subject)}
        </h2>
        {isBox && (
          <IconButton
            icon={Focus}
            label="Show only its neighbours"
            aria-pressed={isCentre}
            onClick={() => centreOn(isCentre ? undefined : selection)}
          />
        )}
        {subject.fields.some((field) => !field.locked) && (
          <IconButton
            icon={Trash2}
            label={`Delete ${isBox ? subject.kind.replace("remote", "remote agent") : "edge"}`}
            onClick={() => remove(selection)}
          />
        )}
      </div>
      <div className="pane-body stack" ref={keepFocusInSight}>
        {!subject.fields.length && <p className="muted">This has no settings that the studio can show.</p>}
        <Fields owner={titleOf(subject)} fields={subject.fields} selection={selection}>
          {isBox && <Connections team={team} box={subject} selection={selection} />}
        </Fields>
      </div>
    </>
  );
}
