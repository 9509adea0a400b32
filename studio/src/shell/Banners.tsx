import { X } from "lucide-react";
import { act, useTeam } from "../team";
import type { TeamView } from "../types";
import { IconButton } from "../ui/IconButton";
import { Notice } from "../ui/Notice";

export function Banners({ team }: { team: TeamView }) {
  const { offline, refusal } = useTeam();
  return (
    <div role="alert">
      {offline && (
        <div className="banner error">
          <Notice severity="error">{offline}</Notice>
        </div>
      )}
      {team.conflict && (
        <div className="banner warning">
          <Notice severity="warning">
            {team.name} was changed outside the studio, so your edits here cannot be saved over it. Load it to
            go on. Undo can then put your version back in its place.
          </Notice>
          <button type="button" className="button" onClick={() => act("revert")}>
            Load the file
          </button>
        </div>
      )}
      {refusal && !offline && (
        <div className="banner error">
          <Notice severity="error">{refusal}</Notice>
          <IconButton icon={X} label="Dismiss" onClick={() => useTeam.setState({ refusal: "" })} />
        </div>
      )}
    </div>
  );
}
