import { Check, ListTree, Lock, Redo2, SunMoon, Undo2, Workflow } from "lucide-react";
import { act } from "../team";
import type { TeamView } from "../types";
import { IconButton } from "../ui/IconButton";
import { toggleTheme } from "./theme";
import { useView } from "./view";

const tabs = [
  ["Canvas", Workflow],
  ["Traces", ListTree],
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
            <Icon /> {tab}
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

function Saving({ team }: { team: TeamView }) {
  return (
    <>
      <span className="row muted saving" role="status">
        {team.unsaved ? <span className="dot paused" /> : <Check />}
        {team.unsaved ? "Unsaved changes" : "No changes to save"}
      </span>
      <IconButton icon={Undo2} label="Undo" disabled={!team.can_undo} onClick={() => act("undo")} />
      <IconButton icon={Redo2} label="Redo" disabled={!team.can_redo} onClick={() => act("redo")} />
      <button
        type="button"
        className={`button ${team.unsaved ? "primary" : ""}`}
        disabled={team.conflict}
        onClick={() => act("save")}
      >
        Save
      </button>
    </>
  );
}

function ReadOnly() {
  return (
    <span className="row muted saving">
      <Lock /> Read-only: written in Python
    </span>
  );
}
