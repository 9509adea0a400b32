// Where everything on the canvas goes. Nothing is placed by hand, so the file holds no coordinates.
import dagre from "@dagrejs/dagre";
import type { Arrow, Box } from "../types";
import { apart, flowing, loop, type Point, type Rect, straight } from "./paths";

/** An arrow with no `waypoints` was not routed, and crosses whatever is in its way. */
export type Route = { path: string; waypoints: Point[]; label?: Point };
type Style = { sideways: boolean; compact: boolean };
export type Layout = Style & { boxes: Map<string, Rect>; routes: Map<string, Route> };

const MOST_CARDS = 13; // a larger team shows names alone, which can still be read when all are in view
const MOST_ACROSS = 1100; // a picture wider than this runs from left to right instead
const MOST_ROUTED = 120; // past this many arrows, only those that first reach a box are routed
const FAN = 20; // this many targets of one box share a column

/** All members are of one size, so that they line up. */
function memberSize(boxes: Box[], { compact }: Style) {
  if (!compact) return { width: 208, height: boxes.some((box) => box.model || box.tools.length) ? 98 : 74 };
  const letters = Math.max(...boxes.map((box) => box.name.length));
  return { width: Math.min(letters * 7.8 + 48, 280), height: 30 };
}

/** In a large team, a label that only repeats what the line's style says is left out. */
function labelSize({ label, kind }: Arrow, { compact }: Style) {
  if (!label || (compact && label === (kind === "tool" ? "as a tool" : kind))) return {};
  return { width: Math.min(label.length * 6.4 + 20, 160), height: 24, labelpos: "c" as const };
}

/** The arrows by which a walk from the trigger first reaches each box. */
function firstReaching(boxes: Box[], arrows: Arrow[]): Arrow[] {
  const reached = new Set(boxes.slice(0, 1).map((box) => box.id));
  const tree = [];
  for (const source of reached) {
    for (const arrow of arrows) {
      if (arrow.source !== source || reached.has(arrow.target)) continue;
      reached.add(arrow.target);
      tree.push(arrow);
    }
  }
  return tree;
}

function arrange(boxes: Box[], routed: Arrow[], tree: Arrow[], style: Style) {
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  const gaps = style.sideways
    ? { nodesep: style.compact ? 4 : 16, edgesep: 4 }
    : { nodesep: 36, edgesep: 14 };
  graph.setGraph({ rankdir: style.sideways ? "LR" : "TB", ranksep: style.sideways ? 88 : 72, ...gaps });
  const [member, terminal] = [memberSize(boxes, style), { width: 136, height: style.compact ? 30 : 36 }];
  for (const { id, kind } of boxes) {
    graph.setNode(id, { ...(kind === "trigger" || kind === "end" ? terminal : member) });
  }
  // Dagre puts what comes last first.
  for (const arrow of routed.toReversed()) {
    const siblings = tree.filter((other) => other.source === arrow.source);
    const minlen = 1 + (Math.max(siblings.indexOf(arrow), 0) % Math.ceil(siblings.length / FAN || 1));
    graph.setEdge(arrow.source, arrow.target, { ...labelSize(arrow, style), minlen }, arrow.id);
  }
  dagre.layout(graph);
  return graph;
}

/** `before` is the same team's layout before an edit. It turns only once it is far too wide. */
export function layOut(boxes: Box[], arrows: Arrow[], before?: Style): Layout {
  const tree = firstReaching(boxes, arrows);
  const routed = arrows.length > MOST_ROUTED ? tree : arrows;
  const compact = boxes.length > MOST_CARDS;
  const kept = before?.compact === compact ? before : undefined;
  const upright = kept?.sideways ? undefined : arrange(boxes, routed, tree, { compact, sideways: false });
  const sideways = !upright || (upright.graph().width ?? 0) > MOST_ACROSS * (kept ? 1.5 : 1);
  const graph = sideways ? arrange(boxes, routed, tree, { compact, sideways }) : upright;

  const route = ({ source, target, id }: Arrow): Route => {
    const [from, to, edge] = [graph.node(source), graph.node(target), graph.edge(source, target, id)];
    if (!edge) return { path: source === target ? "" : straight(from, to), waypoints: [] };
    const waypoints = edge.points.slice(1, -1);
    const label = edge.width ? { x: edge.x, y: edge.y } : undefined;
    if (source !== target) {
      const bends = label || waypoints.length > 1 ? waypoints : []; // nothing stands between neighbouring ranks
      const isTwoWay = !bends.length && graph.outEdges(target, source)?.length;
      const [start, end] = isTwoWay ? apart(from, to, sideways) : [from, to];
      return { path: flowing(start, bends, end, sideways), waypoints, label };
    }
    const tip = label ?? { x: from.x + from.width * 0.7, y: from.y };
    return { path: loop(from, tip), waypoints: [tip], label };
  };
  return {
    boxes: new Map(boxes.map((box) => [box.id, graph.node(box.id)])),
    routes: new Map(arrows.map((arrow) => [arrow.id, route(arrow)])),
    sideways,
    compact,
  };
}
