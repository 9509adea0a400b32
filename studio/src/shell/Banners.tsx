import { X } from "lucide-react";
import { useState } from "react";
import { act, useTeam } from "../team";
import type { TeamView } from "../types";
import { IconButton } from "../ui/IconButton";
import { Notice } from "../ui/Notice";
import { Conflicts } from "./Conflicts";

/** They float over the page, so that one which appears moves nothing. */
export function Banners({ team }: { team: TeamView }) {
  const { offline, refusal } = useTeam();
  const [isMerging, setMerging] = useState(false);
  const [seenCopy, setSeenCopy] = useState("");
  const count = team.conflicts.length;
  if (isMerging && !count) setMerging(false);
  return (
    <>
      <div className="banners" role="alert">
        {refusal && !offline && (
          <div className="banner error">
            <Notice severity="error">{refusal}</Notice>
            <IconButton icon={X} label="Dismiss" onClick={() => useTeam.setState({ refusal: "" })} />
          </div>
        )}
        {team.set_aside && team.set_aside !== seenCopy && (
          <div className="banner warning">
            <Notice severity="warning">
              Your version is kept in {team.set_aside}. Undo also brings it back.
            </Notice>
            <IconButton icon={X} label="Dismiss" onClick={() => setSeenCopy(team.set_aside)} />
          </div>
        )}
        {offline && (
          <div className="banner error">
            <Notice severity="error">{offline}</Notice>
          </div>
        )}
        {count > 0 && (
          <div className="banner warning">
            <Notice severity="warning">
              {team.name} has {count === 1 ? "a change that conflicts" : `${count} changes that conflict`}{" "}
              with yours.
            </Notice>
            <button type="button" className="button" onClick={() => act("revert")}>
              Load the file
            </button>
            <button type="button" className="button primary" onClick={() => setMerging(true)}>
              Compare
            </button>
          </div>
        )}
      </div>
      {isMerging && <Conflicts team={team} onClose={() => setMerging(false)} />}
    </>
  );
}
