import { Background, MiniMap, Panel, ReactFlow } from "@xyflow/react";
import { FileWarning } from "lucide-react";
import { useMemo, useRef } from "react";
import { useChat } from "../chat/state";
import { useView } from "../shell/view";
import { edit, select, useTeam } from "../team";
import type { Arrow, Box, TeamView } from "../types";
import { Placeholder } from "../ui/Placeholder";
import { type ArrowData, ArrowEdge } from "./ArrowEdge";
import { type BoxData, BoxNode } from "./BoxNode";
import { useCamera } from "./camera";
import { ArrowHeads, Legend } from "./Legend";
import { type Layout, layOut, type Route } from "./layout";
import { neighbourhood, useCentre } from "./neighbours";
import type { Rect } from "./paths";
import { Toolbars } from "./Toolbars";
import { MIN_ZOOM } from "./viewport";
import { Welcome } from "./Welcome";

const nodeTypes = { box: BoxNode };
const edgeTypes = { arrow: ArrowEdge };

export function Canvas({ team }: { team: TeamView }) {
  return (
    <section className="canvas" aria-label="Canvas">
      {team.unreadable ? (
        <Placeholder icon={FileWarning} title={`${team.name} cannot be drawn`}>
          <code>{team.unreadable}</code>
          Fix the file in your editor. It reloads here when you save it.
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
  const centre = useCentre((state) => state.centre);
  const chosen = useTeam((state) => state.selection?.id);
  const roomy = useView((view) => view.roomy);
  const { boxes, arrows, middle } = useMemo(() => neighbourhood(team, centre?.id), [team, centre]);
  const layout = useLayout(boxes, arrows, !!middle);
  const nodes = useMemo(() => nodesOf(boxes, layout), [boxes, layout]);
  const edges = useEdges(arrows, layout);
  const scene = [team.name, middle?.id, roomy, layout.compact, layout.sideways].join();
  const camera = useCamera(layout, scene);

  function find(id: string) {
    select(id);
    camera.find(id);
  }

  return (
    <ReactFlow
      className={`${layout.compact ? "compact" : camera.isFar ? "far" : ""} ${edges.some(({ data }) => data?.standsOut) ? "choosing" : ""}`}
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
      onFocus={({ target }) => target.matches(":focus-visible") && camera.reveal(target.id)}
      onMoveEnd={(_, view) => camera.remember(view)}
    >
      <Background gap={20} />
      <ArrowHeads />
      <Toolbars team={team} middle={middle} onFind={find} onFit={camera.fit} />
      <Panel position="bottom-left">
        <Legend arrows={arrows} shown={edges.length} />
      </Panel>
      {!camera.showsAll && (
        <MiniMap
          ariaLabel="Minimap"
          position="bottom-left"
          style={{ width: 132, height: 96 }}
          nodeClassName={({ id }) => (id === chosen ? "chosen" : "")}
          nodeBorderRadius={8}
          pannable
          zoomable
        />
      )}
    </ReactFlow>
  );
}

/** An edit keeps the direction of the layout. */
function useLayout(boxes: Box[], arrows: Arrow[], isPart: boolean): Layout {
  const whole = useRef<Layout>(undefined);
  return useMemo(() => {
    if (isPart) return layOut(boxes, arrows);
    whole.current = layOut(boxes, arrows, whole.current);
    return whole.current;
  }, [boxes, arrows, isPart]);
}

function nodesOf(shown: Box[], { boxes, sideways }: Layout): BoxData[] {
  return shown.map((box) => {
    const { x, y, width, height } = boxes.get(box.id) as Rect;
    const position = { x: x - width / 2, y: y - height / 2 };
    const size = { width, height };
    return { id: box.id, type: "box", position, ...size, measured: size, data: { box, sideways } };
  });
}

/** In a tangle, an arrow that was not routed shows only while it or one of its ends is chosen, or once taken. */
function useEdges(arrows: Arrow[], layout: Layout): ArrowData[] {
  const chosen = useTeam((state) => state.selection?.id);
  const trail = useChat((chat) => chat.trail);
  return useMemo(
    () =>
      arrows.flatMap((arrow) => {
        const { id, source, target, title } = arrow;
        const route = layout.routes.get(id) as Route;
        const isNear = [id, source, target].includes(chosen ?? "");
        const isShown = route.waypoints.length || trail.has(id) || isNear;
        return isShown
          ? [
              {
                id,
                source,
                target,
                type: "arrow",
                ariaLabel: title,
                data: { arrow, route, standsOut: isNear && layout.compact },
              },
            ]
          : [];
      }),
    [arrows, layout, chosen, trail],
  );
}
