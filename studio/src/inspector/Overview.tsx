import { CircleCheck } from "lucide-react";
import { boxIcons } from "../canvas/icons";
import { select } from "../team";
import type { TeamView } from "../types";
import { Notice } from "../ui/Notice";
import { Fields } from "./Fields";

export function Overview({ team }: { team: TeamView }) {
  const [trigger, ...members] = team.boxes.filter((box) => box.kind !== "end");
  return (
    <>
      <div className="pane-head">
        <h2>Team</h2>
      </div>
      <div className="pane-body stack">
        {trigger && members.length ? (
          <>
            <Fields fields={trigger.fields} selection={{ id: trigger.id, serial: 0 }} />
            <Checks team={team} />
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
          <p className="muted">The team’s agents, settings and checks will show here.</p>
        )}
      </div>
    </>
  );
}

function Checks({ team: { findings, boxes } }: { team: TeamView }) {
  return (
    <section>
      <h3>Checks{findings.length ? ` · ${findings.length}` : ""}</h3>
      {findings.length ? (
        <ul className="findings">
          {findings.map(({ severity, message, subject }) => (
            <li key={subject + message} className={subject === boxes[0]?.id ? "" : "brief"}>
              <button type="button" onClick={() => select(subject)}>
                <Notice severity={severity}>{message}</Notice>
              </button>
            </li>
          ))}
        </ul>
      ) : (
        <p className="row muted passed">
          <CircleCheck /> No problems found
        </p>
      )}
    </section>
  );
}
