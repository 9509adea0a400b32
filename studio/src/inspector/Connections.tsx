import type { SubmitEvent } from "react";
import { arrowKinds, Swatch } from "../canvas/Legend";
import { connect, type Selection, select } from "../team";
import type { Box, TeamView } from "../types";

type Props = { team: TeamView; box: Box; selection: Selection };

/** A box's edges, and a way to add one that needs no dragging. */
export function Connections({ team, box, selection }: Props) {
  const arrows = team.arrows.filter((arrow) => arrow.source === box.id);
  const others = team.boxes.filter((other) => other !== box && other.kind !== "trigger");
  const canAdd = team.editable && box.kind === "agent" && others.length > 0;
  if (!arrows.length && !canAdd) return null;

  function add(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    const form = new FormData(event.currentTarget);
    connect(selection, String(form.get("target")), String(form.get("kind")));
  }

  return (
    <section>
      <h3>Edges</h3>
      <ul className="list">
        {arrows.map(({ id, kind, target, label }) => (
          <li key={id}>
            <button type="button" onClick={() => select(id)}>
              <Swatch kind={kind} />
              <span className="clip">{team.boxes.find((other) => other.id === target)?.name}</span>
              <span className="clip muted aside">{label}</span>
            </button>
          </li>
        ))}
      </ul>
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
  );
}
