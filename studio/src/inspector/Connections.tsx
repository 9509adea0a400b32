import type { SubmitEvent } from "react";
import { arrowKinds, Swatch } from "../canvas/Legend";
import { connect, type Selection, select } from "../team";
import type { Arrow, Box, TeamView } from "../types";

type Props = { team: TeamView; box: Box; selection: Selection };

/** A box's edges, and a way to add one that needs no dragging. */
export function Connections({ team, box, selection }: Props) {
  const leaving = team.arrows.filter((arrow) => arrow.source === box.id);
  const arriving = team.arrows.filter((arrow) => arrow.target === box.id);
  const others = team.boxes.filter((other) => other !== box && !["trigger", "end"].includes(other.kind));
  const canAdd = team.editable && box.kind === "agent" && others.length > 0;

  function add(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    connect(selection, String(form.get("target")), String(form.get("kind")));
  }

  return (
    <>
      {arriving.length > 0 && (
        <section aria-label="Incoming edges">
          <h3>Incoming edges</h3>
          <Edges team={team} arrows={arriving} end="source" />
        </section>
      )}
      <section aria-label="Outgoing edges" hidden={!leaving.length && !canAdd}>
        <h3>Outgoing edges</h3>
        <Edges team={team} arrows={leaving} end="target" />
        {canAdd && (
          <form className="connect" onSubmit={add}>
            <select name="kind" aria-label="Kind of the new edge">
              {arrowKinds.map(([kind, name]) => (
                <option key={kind} value={kind}>
                  {name}
                </option>
              ))}
            </select>
            <select name="target" aria-label="Target of the new edge">
              {others.map(({ id, name }) => (
                <option key={id} value={id}>
                  {name}
                </option>
              ))}
            </select>
            <button type="submit" className="button">
              Connect
            </button>
          </form>
        )}
      </section>
    </>
  );
}

function Edges({ team, arrows, end }: { team: TeamView; arrows: Arrow[]; end: "source" | "target" }) {
  return (
    <ul className="list edges">
      {arrows.map((arrow) => (
        <li key={arrow.id}>
          <button type="button" onClick={() => select(arrow.id)}>
            <Swatch kind={arrow.kind} />
            <span className="clip">{team.boxes.find((box) => box.id === arrow[end])?.name}</span>
            <span className="clip muted aside">{arrow.label}</span>
          </button>
        </li>
      ))}
    </ul>
  );
}
