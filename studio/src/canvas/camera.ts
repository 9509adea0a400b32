// Keeps what matters in view: the whole team when its shape changes, and a box that is chosen or at work.
import { getViewportForBounds, useReactFlow, useViewportStore } from "@xyflow/react";
import { useCallback, useEffect } from "react";
import { isBusy, useChat } from "../chat/state";
import { useTeam } from "../team";
import type { Layout } from "./layout";
import type { Point } from "./paths";

export const MIN_ZOOM = 0.1;
const LEGIBLE = 0.4;
const FAR = 0.66; // below this, a card's small print cannot be read
const MARGIN = 40;

function boundsOf({ boxes, routes }: Layout) {
  const corners: Point[] = [...routes.values()].flatMap((route) => route.waypoints);
  for (const { x, y, width, height } of boxes.values()) {
    corners.push({ x: x - width / 2, y: y - height / 2 }, { x: x + width / 2, y: y + height / 2 });
  }
  const [xs, ys] = [corners.map(({ x }) => x), corners.map(({ y }) => y)];
  const [x, y] = [Math.min(...xs), Math.min(...ys)];
  return { x, y, width: Math.max(...xs) - x, height: Math.max(...ys) - y };
}

export function useCamera(layout: Layout) {
  const { setViewport, setCenter, getViewport } = useReactFlow();
  const width = useViewportStore((view) => view.width);
  const height = useViewportStore((view) => view.height);
  const isFar = useViewportStore((view) => view.transform[2] < FAR);
  const bounds = JSON.stringify(boundsOf(layout)); // as text, so that an edit that moves nothing is ignored

  const fit = useCallback(() => {
    const padding = { x: "32px", y: "68px" } as const;
    if (width) setViewport(getViewportForBounds(JSON.parse(bounds), width, height, MIN_ZOOM, 1.1, padding));
  }, [bounds, width, height, setViewport]);

  const reveal = useCallback(
    (id = "") => {
      const place = layout.boxes.get(id) ?? layout.routes.get(id)?.label;
      if (!place || !width) return;
      const { x, y, zoom } = getViewport();
      const within = (at: number, size: number) => at > MARGIN && at < size - MARGIN;
      if (zoom < LEGIBLE || !within(place.x * zoom + x, width) || !within(place.y * zoom + y, height)) {
        setCenter(place.x, place.y, { zoom: Math.max(zoom, 0.8) });
      }
    },
    [layout, width, height, getViewport, setCenter],
  );

  const chosen = useTeam((state) => state.selection?.id);
  const working = useChat((chat) => (isBusy(chat) ? chat.active : undefined));
  useEffect(fit, [fit]);
  useEffect(() => reveal(working ?? chosen), [reveal, working, chosen]);
  return { fit, reveal, isFar };
}
