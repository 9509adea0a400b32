import type { SubmitEvent } from "react";
import { resolve } from "../team";
import type { TeamView } from "../types";
import { Dialog } from "../ui/Dialog";

const sides = [
  ["mine", "Yours"],
  ["theirs", "The file’s"],
] as const;

export function Conflicts({ team, onClose }: { team: TeamView; onClose: () => void }) {
  function submit(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    resolve(Object.fromEntries(new FormData(event.currentTarget))).then(onClose);
  }

  return (
    <Dialog title={`Merge with ${team.name}`} className="conflicts" onClose={onClose}>
      <form onSubmit={submit}>
        <div className="pane-body stack">
          <p className="muted">
            You and the file changed the same thing. Choose which to keep. All other changes are merged.
          </p>
          {team.conflicts.map((conflict) => (
            <fieldset key={conflict.id}>
              <legend>{conflict.title}</legend>
              {sides.map(([side, name]) => (
                <label key={side} className="side">
                  <span className="row">
                    <input type="radio" name={conflict.id} value={side} required /> <strong>{name}</strong>
                  </span>
                  <span className="said">{conflict[side]}</span>
                </label>
              ))}
            </fieldset>
          ))}
        </div>
        <div className="dialog-foot">
          <span className="hint">Edits that you give up are kept in a copy beside the file.</span>
          <button type="submit" className="button primary">
            Merge
          </button>
        </div>
      </form>
    </Dialog>
  );
}
