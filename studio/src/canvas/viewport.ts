// The sums behind the camera.
import type { Viewport } from "@xyflow/react";
import type { Layout } from "./layout";
import type { Point, Rect } from "./paths";

export type Size = { width: number; height: number };

export const MIN_ZOOM = 0.1;
const MOST_FITTED = 1.1;
const BAR = 46; // the toolbar covers this much of the top, and the legend of the bottom
const PADDING = { x: 20, y: BAR + 14 };

/** The least zoom at which a name is 11 px high. */
export const legibleZoom = ({ compact }: Layout) => (compact ? 0.75 : 0.53);

export function boundsOf({ boxes, routes }: Layout): Rect {
  const corners: Point[] = [...routes.values()].flatMap((route) => route.waypoints);
  for (const { x, y, width, height } of boxes.values()) {
    corners.push({ x: x - width / 2, y: y - height / 2 }, { x: x + width / 2, y: y + height / 2 });
  }
  const [xs, ys] = [corners.map(({ x }) => x), corners.map(({ y }) => y)];
  const [left, right, top, bottom] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  return { x: (left + right) / 2, y: (top + bottom) / 2, width: right - left, height: bottom - top };
}

export function fittingZoom(layout: Layout, size: Size) {
  const { width, height } = boundsOf(layout);
  const zoom = Math.min((size.width - 2 * PADDING.x) / width, (size.height - 2 * PADDING.y) / height);
  return Math.max(MIN_ZOOM, Math.min(zoom, MOST_FITTED));
}

/** The view at `zoom` whose middle is as near to `point` as it can be without wasting room. */
export function viewOf(layout: Layout, point: Point, zoom: number, size: Size): Viewport {
  const bounds = boundsOf(layout);
  const offset = (axis: "x" | "y", extent: "width" | "height") => {
    const play = Math.max(0, bounds[extent] / 2 - (size[extent] / 2 - PADDING[axis]) / zoom);
    const middle = Math.min(Math.max(point[axis], bounds[axis] - play), bounds[axis] + play);
    return size[extent] / 2 - middle * zoom;
  };
  return { x: offset("x", "width"), y: offset("y", "height"), zoom };
}

export function isInView(rect: Rect, { x, y, zoom }: Viewport, size: Size) {
  const fits = (middle: number, extent: number, room: number) =>
    Math.abs(middle - room / 2) <= (room - extent) / 2;
  return (
    fits(rect.x * zoom + x, rect.width * zoom, size.width) &&
    fits(rect.y * zoom + y - BAR, rect.height * zoom, size.height - BAR)
  );
}

/** A box may be cut off at a side, so long as its middle shows. */
export const isInSight = (point: Point, view: Viewport, size: Size) =>
  isInView({ x: point.x, y: point.y, width: 0, height: 0 }, view, size);

/** The view of `after` in which one box stays where it was: the first of `wanted`, or the most central. */
export function anchored(before: Layout, after: Layout, wanted: string[], view: Viewport, size: Size) {
  const { x, y, zoom } = view;
  const pairs = [...before.boxes].flatMap(([id, from]) => {
    const to = after.boxes.get(id);
    const distance = Math.hypot(from.x * zoom + x - size.width / 2, from.y * zoom + y - size.height / 2);
    return to ? [{ from, to, rank: wanted.includes(id) && isInSight(from, view, size) ? -1 : distance }] : [];
  });
  const [pair] = pairs.sort((a, b) => a.rank - b.rank);
  if (!pair) return undefined;
  return { x: x + (pair.from.x - pair.to.x) * zoom, y: y + (pair.from.y - pair.to.y) * zoom, zoom };
}
