import { Check, FlaskConical, Inbox, ListTree, Lock, Redo2, SunMoon, Undo2, Workflow } from "lucide-react";
import { Count } from "../inbox/Count";
import { act } from "../team";
import { save, useUnapplied } from "../typed";
import type { TeamView } from "../types";
import { IconButton } from "../ui/IconButton";
import { toggleTheme } from "./theme";
import { useView } from "./view";

const tabs = [
  ["Canvas", Workflow],
  ["Inbox", Inbox],
  ["Traces", ListTree],
  ["Evals", FlaskConical],
] as const;

export function Header({ team }: { team: TeamView | undefined }) {
  const current = useView((view) => view.tab);
  return (
    <header className="header">
      <div className="row">
        <img src="icon.svg" alt="" width={22} height={22} />
        <h1>Tasuki Studio</h1>
        <span className="file clip">{team?.name}</span>
      </div>
      <nav className="tabs" aria-label="Views">
        {tabs.map(([tab, Icon]) => (
          <button
            key={tab}
            type="button"
            aria-current={tab === current}
            onClick={() => useView.setState({ tab })}
          >
            <Icon /> {tab} {tab === "Inbox" && team && <Count />}
          </button>
        ))}
      </nav>
      <div className="row end">
        {team && (team.editable ? <Saving team={team} /> : <ReadOnly />)}
        <IconButton icon={SunMoon} label="Switch between light and dark" onClick={toggleTheme} />
      </div>
    </header>
  );
}

/** Undo and Redo are never `disabled`, which would take the focus from them at the last step. */
function Saving({ team }: { team: TeamView }) {
  const { typed, stuck } = useUnapplied(team);
  const isUnsaved = team.unsaved || typed.length > stuck.length;
  const trouble = troubleOf(team, stuck.length);
  return (
    <>
      <span className="row muted saving" role="status">
        {trouble || isUnsaved ? <span className={`dot ${trouble ? "failed" : "paused"}`} /> : <Check />}
        {trouble || (isUnsaved ? "Unsaved changes" : "No changes to save")}
      </span>
      <IconButton icon={Undo2} label="Undo" aria-disabled={!team.can_undo} onClick={() => act("undo")} />
      <IconButton icon={Redo2} label="Redo" aria-disabled={!team.can_redo} onClick={() => act("redo")} />
      <button type="button" className={`button ${isUnsaved ? "primary" : ""}`} onClick={save}>
        Save
      </button>
    </>
  );
}

function troubleOf(team: TeamView, stuck: number) {
  if (team.conflicts.length) return "Unsaved: in conflict";
  if (!stuck) return "";
  return `${team.unsaved ? "Unsaved, and " : ""}${stuck === 1 ? "1 field" : `${stuck} fields`} not applied`;
}

function ReadOnly() {
  return (
    <span className="row muted saving">
      <Lock /> Read-only: written in Python
    </span>
  );
}
