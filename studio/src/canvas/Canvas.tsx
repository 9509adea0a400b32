import { Background, Panel, ReactFlow, useReactFlow } from "@xyflow/react";
import { FileWarning, Maximize, Minus, PanelLeftClose, PanelLeftOpen, Plus } from "lucide-react";
import { useMemo } from "react";
import { useChat } from "../chat/state";
import { useView } from "../shell/view";
import { edit, select, useTeam } from "../team";
import type { TeamView } from "../types";
import { IconButton } from "../ui/IconButton";
import { Placeholder } from "../ui/Placeholder";
import { type ArrowData, ArrowEdge } from "./ArrowEdge";
import { type BoxData, BoxNode } from "./BoxNode";
import { MIN_ZOOM, useCamera } from "./camera";
import { ArrowHeads, Legend } from "./Legend";
import { type Layout, layOut, type Route } from "./layout";
import type { Rect } from "./paths";
import { Welcome } from "./Welcome";

const nodeTypes = { box: BoxNode };
const edgeTypes = { arrow: ArrowEdge };

export function Canvas({ team }: { team: TeamView }) {
  return (
    <section className="canvas" aria-label="Canvas">
      {team.unreadable ? (
        <Placeholder icon={FileWarning} title={`${team.name} cannot be drawn`}>
          <code>{team.unreadable}</code>
          Mend the file in your editor. It reloads here when you save it.
        </Placeholder>
      ) : team.boxes.length > 1 ? (
        <Flow team={team} />
      ) : (
        <Welcome templates={team.templates} />
      )}
    </section>
  );
}

function Flow({ team }: { team: TeamView }) {
  const layout = useMemo(() => layOut(team.boxes, team.arrows), [team]);
  const nodes = useMemo(() => nodesOf(team, layout), [team, layout]);
  const edges = useEdges(team, layout);
  const { zoomIn, zoomOut } = useReactFlow();
  const { fit, reveal, isFar } = useCamera(layout);
  const roomy = useView((view) => view.roomy);
  return (
    <ReactFlow
      className={layout.compact ? "compact" : isFar ? "far" : ""}
      nodes={nodes}
      edges={edges}
      nodeTypes={nodeTypes}
      edgeTypes={edgeTypes}
      minZoom={MIN_ZOOM}
      maxZoom={1.6}
      nodesConnectable={team.editable}
      // Boxes and labels are real buttons, and the layout is automatic.
      nodesDraggable={false}
      nodesFocusable={false}
      edgesFocusable={false}
      elementsSelectable={false}
      disableKeyboardA11y
      deleteKeyCode={null}
      panActivationKeyCode={null}
      onConnect={({ source, target }) => edit({ op: "connect", subject: source, target, kind: "handoff" })}
      isValidConnection={({ source, target }) => source !== target}
      onEdgeClick={(_, { id }) => {
        document.getElementById(id)?.focus(); // as a click on its label would
        select(id);
      }}
      onPaneClick={() => select()}
      onFocus={({ target }) => target.matches(":focus-visible") && reveal(target.id)}
    >
      <Background gap={20} />
      <ArrowHeads />
      {team.editable && (
        <Panel position="top-left">
          <button type="button" className="button" onClick={() => edit({ op: "add" })}>
            <Plus /> Add agent
          </button>
        </Panel>
      )}
      <Panel position="top-right" className="floating zoom">
        <IconButton icon={Minus} label="Zoom out" onClick={() => zoomOut()} />
        <IconButton icon={Plus} label="Zoom in" onClick={() => zoomIn()} />
        <IconButton icon={Maximize} label="Fit the team in view" onClick={fit} />
        <IconButton
          icon={roomy ? PanelLeftOpen : PanelLeftClose}
          label={`${roomy ? "Show" : "Hide"} the side panes`}
          onClick={() => useView.setState({ roomy: !roomy })}
        />
      </Panel>
      <Panel position="bottom-left">
        <Legend arrows={team.arrows} shown={edges.length} />
      </Panel>
    </ReactFlow>
  );
}

function nodesOf(team: TeamView, { boxes, sideways }: Layout): BoxData[] {
  return team.boxes.map((box) => {
    const { x, y, width, height } = boxes.get(box.id) as Rect;
    const position = { x: x - width / 2, y: y - height / 2 };
    const size = { width, height };
    return { id: box.id, type: "box", position, ...size, measured: size, data: { box, sideways } };
  });
}

/** In a tangle, an arrow that was not routed shows only while it or its source is chosen, or once taken. */
function useEdges(team: TeamView, layout: Layout): ArrowData[] {
  const chosen = useTeam((state) => state.selection?.id);
  const trail = useChat((chat) => chat.trail);
  return useMemo(
    () =>
      team.arrows.flatMap((arrow) => {
        const { id, source, target, title } = arrow;
        const route = layout.routes.get(id) as Route;
        const isShown = route.waypoints.length || trail.has(id) || chosen === id || chosen === source;
        return isShown
          ? [{ id, source, target, type: "arrow", ariaLabel: title, data: { arrow, route } }]
          : [];
      }),
    [team, layout, chosen, trail],
  );
}
