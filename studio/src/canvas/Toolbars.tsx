import { Panel, useReactFlow } from "@xyflow/react";
import { Maximize, Minus, PanelLeftClose, PanelLeftOpen, Plus, UserRoundPlus, X } from "lucide-react";
import { useView } from "../shell/view";
import { edit } from "../team";
import type { Box, TeamView } from "../types";
import { IconButton } from "../ui/IconButton";
import { centreOn } from "./neighbours";
import { Search } from "./Search";

type Props = { team: TeamView; middle: Box | undefined; onFind: (id: string) => void; onFit: () => void };

export function Toolbars({ team, middle, onFind, onFit }: Props) {
  const { zoomIn, zoomOut } = useReactFlow();
  const roomy = useView((view) => view.roomy);
  return (
    <>
      <Panel position="top-left" className="toolbar">
        {team.editable && (
          <>
            <button type="button" className="button" onClick={() => edit({ op: "add" })}>
              <Plus /> Add agent
            </button>
            <IconButton
              icon={UserRoundPlus}
              label="Add a person to hand off to"
              className=""
              onClick={() => edit({ op: "add", kind: "person" })}
            />
          </>
        )}
        <Search boxes={team.boxes} onFind={onFind} />
        <div className="zoom">
          <IconButton icon={Minus} label="Zoom out" onClick={() => zoomOut()} />
          <IconButton icon={Plus} label="Zoom in" onClick={() => zoomIn()} />
          <IconButton icon={Maximize} label="Fit the team in view" onClick={onFit} />
          <IconButton
            icon={roomy ? PanelLeftOpen : PanelLeftClose}
            label={`${roomy ? "Show" : "Hide"} the side panes`}
            onClick={() => useView.setState({ roomy: !roomy })}
          />
        </div>
      </Panel>
      {middle && (
        <Panel position="top-left" className="whole">
          <button type="button" className="button" onClick={() => centreOn()}>
            <X /> Show the whole team
          </button>
        </Panel>
      )}
    </>
  );
}
