import { ReactFlowProvider } from "@xyflow/react";
import { useEffect } from "react";
import { POLL_MS } from "../api";
import { Canvas } from "../canvas/Canvas";
import { Chat } from "../chat/Chat";
import { Evals } from "../evals/Evals";
import { Inbox } from "../inbox/Inbox";
import { Inspector } from "../inspector/Inspector";
import { refresh, useTeam } from "../team";
import { Traces } from "../traces/Traces";
import { Waiting } from "../ui/Placeholder";
import { Banners } from "./Banners";
import { Header } from "./Header";
import { onShortcut } from "./shortcuts";
import { useView } from "./view";

export function App() {
  const { team, offline, selection } = useTeam();
  const { tab, roomy } = useView();

  useEffect(() => {
    refresh();
    const timer = setInterval(() => document.hidden || refresh(), POLL_MS);
    addEventListener("keydown", onShortcut);
    return () => {
      clearInterval(timer);
      removeEventListener("keydown", onShortcut);
    };
  }, []);

  const isRoomy = roomy && !!team && team.boxes.length > 1;
  return (
    <>
      <Header team={team} />
      <main>
        {team ? <Banners team={team} /> : <Waiting what="the team" error={offline} />}
        {team && tab === "Inbox" && <Inbox />}
        {team && tab === "Evals" && <Evals />}
        {team && tab === "Traces" && <Traces />}
        {team && tab === "Canvas" && (
          <div className="panes design">
            <ReactFlowProvider>
              <Canvas team={team} />
              {(!isRoomy || selection) && <Inspector team={team} />}
            </ReactFlowProvider>
            {!isRoomy && <Chat team={team} />}
          </div>
        )}
      </main>
    </>
  );
}
