import { boxIcons } from "../canvas/icons";
import { keepFocusInSight } from "../shell/focus";
import { select } from "../team";
import type { TeamView } from "../types";
import { Fields } from "./Fields";

export function Overview({ team }: { team: TeamView }) {
  const [trigger, ...members] = team.boxes.filter((box) => box.kind !== "end");
  return (
    <>
      <div className="pane-head">
        <h2>Team</h2>
      </div>
      <div className="pane-body stack" ref={keepFocusInSight}>
        {trigger && members.length ? (
          <>
            <Fields owner="the team" fields={trigger.fields} selection={{ id: trigger.id, serial: 0 }} />
            <section>
              <h3>Members · {members.length}</h3>
              <ul className="list">
                {members.map(({ id, kind, name }) => {
                  const Icon = boxIcons[kind];
                  return (
                    <li key={id}>
                      <button type="button" onClick={() => select(id)}>
                        <Icon /> <span className="clip">{name}</span>
                      </button>
                    </li>
                  );
                })}
              </ul>
            </section>
          </>
        ) : (
          <p className="muted">The team’s members, settings and problems will show here.</p>
        )}
      </div>
    </>
  );
}
