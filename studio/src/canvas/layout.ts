// Where everything on the canvas goes. Nothing is placed by hand, so the file holds no coordinates.
import dagre from "@dagrejs/dagre";
import type { Arrow, Box } from "../types";

export type Point = { x: number; y: number };
export type Rect = Point & { width: number; height: number };
export type Route = { points: Point[]; label?: Point };
export type Layout = { boxes: Map<string, Rect>; routes: Map<string, Route>; sideways: boolean };

const MOST_ACROSS = 1250; // a picture wider than this runs from left to right instead
const MOST_ROUTED = 120; // past this many arrows, only those that first reach a box are routed
const FAN = 12; // this many targets of one box share a column

function sizeOf(box: Box, isTall: boolean) {
  if (box.kind === "trigger" || box.kind === "end") return { width: 136, height: 36 };
  return { width: 208, height: isTall ? 96 : 74 };
}

const labelSize = (arrow: Arrow) =>
  arrow.label
    ? { width: Math.min(arrow.label.length * 6.4 + 20, 160), height: 22, labelpos: "c" as const }
    : {};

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

function arrange(boxes: Box[], routed: Arrow[], tree: Arrow[], sideways: boolean) {
  const graph = new dagre.graphlib.Graph({ multigraph: true });
  graph.setGraph({ rankdir: sideways ? "LR" : "TB", nodesep: sideways ? 12 : 36, edgesep: 12, ranksep: 68 });
  const isTall = boxes.some((box) => box.model || box.tools.length); // all alike, so that rows line up
  for (const box of boxes) graph.setNode(box.id, sizeOf(box, isTall));
  for (const arrow of routed) {
    const siblings = tree.filter((other) => other.source === arrow.source);
    const minlen = 1 + (Math.max(siblings.indexOf(arrow), 0) % Math.ceil(siblings.length / FAN || 1));
    graph.setEdge(arrow.source, arrow.target, { ...labelSize(arrow), minlen }, arrow.id);
  }
  dagre.layout(graph);
  return graph;
}

/** Where the line from the middle of `rect` to the middle of `other` leaves it. */
function exit(rect: Rect, other: Rect): Point {
  const [dx, dy] = [other.x - rect.x, other.y - rect.y];
  const share = Math.min(rect.width / 2 / Math.abs(dx), rect.height / 2 / Math.abs(dy), 1);
  return { x: rect.x + dx * share, y: rect.y + dy * share };
}

/** Boxes are given by their centres. */
export function layOut(boxes: Box[], arrows: Arrow[]): Layout {
  const tree = firstReaching(boxes, arrows);
  const routed = arrows.length > MOST_ROUTED ? tree : arrows;
  const upright = arrange(boxes, routed, tree, false);
  const sideways = (upright.graph().width ?? 0) > MOST_ACROSS;
  const graph = sideways ? arrange(boxes, routed, tree, true) : upright;

  const route = ({ source, target, id }: Arrow): Route => {
    const edge = graph.edge(source, target, id);
    if (edge) return { points: edge.points, label: { x: edge.x, y: edge.y } };
    const [from, to] = [graph.node(source), graph.node(target)];
    return { points: [exit(from, to), exit(to, from)] };
  };
  return {
    boxes: new Map(boxes.map((box) => [box.id, graph.node(box.id)])),
    routes: new Map(arrows.map((arrow) => [arrow.id, route(arrow)])),
    sideways,
  };
}

/** A smooth SVG path from the first point to the last, which bends at the others. */
export function curve(points: Point[]): string {
  return points
    .map((point, index) => {
      const next = points[index + 1];
      if (!index || !next) return `${index ? "L" : "M"}${point.x},${point.y}`;
      const before = points[index - 1] as Point;
      const between = (other: Point) => `${(point.x + other.x) / 2},${(point.y + other.y) / 2}`;
      return `L${between(before)}Q${point.x},${point.y} ${between(next)}`;
    })
    .join("");
}
