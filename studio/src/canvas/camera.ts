// The view starts legible, and stays put on an edit. It moves only to show what would be out of sight.
import { useReactFlow, useViewportStore, type Viewport } from "@xyflow/react";
import { useEffect, useEffectEvent, useLayoutEffect, useRef } from "react";
import { isBusy, useChat } from "../chat/state";
import { useTeam } from "../team";
import type { Layout } from "./layout";
import { anchored, boundsOf, fittingZoom, isInSight, isInView, legibleZoom, viewOf } from "./viewport";

const FAR = 0.78; // below this, a card's small print cannot be read

/** The view when the canvas was last left for another tab. */
let left: { scene: string; view: Viewport } | undefined;

/** The chosen box, or the source of the chosen arrow. */
function chosenBox() {
  const { team, selection } = useTeam.getState();
  return team?.arrows.find(({ id }) => id === selection?.id)?.source ?? selection?.id ?? "";
}

/** `scene` changes when the canvas shows something else, rather than the same team edited. */
export function useCamera(layout: Layout, scene: string) {
  const { setViewport, getViewport } = useReactFlow();
  const width = useViewportStore((view) => view.width);
  const height = useViewportStore((view) => view.height);
  const size = { width, height };
  const isFar = useViewportStore((view) => view.transform[2] < FAR);
  const showsAll = useViewportStore(({ transform: [x, y, zoom] }) =>
    isInView(boundsOf(layout), { x, y, zoom }, size),
  );
  const shown = useRef<{ layout: Layout; scene: string; size: typeof size }>(undefined);
  const placeOf = (id: string) => layout.boxes.get(id) ?? layout.routes.get(id)?.label;

  const fit = () => setViewport(viewOf(layout, boundsOf(layout), fittingZoom(layout, size), size));

  /** Shows the whole team if its names can then be read, and otherwise the part around `id`. */
  function show(id: string, least = 0) {
    const [first = boundsOf(layout)] = layout.boxes.values();
    const zoom = Math.max(fittingZoom(layout, size), legibleZoom(layout), least);
    setViewport(viewOf(layout, placeOf(id) ?? first, zoom, size));
  }

  const canShowAll = () => fittingZoom(layout, size) >= legibleZoom(layout);

  function reveal(id: string) {
    const place = placeOf(id);
    const view = getViewport();
    if (place && width && !isInSight(place, view, size)) show(id, canShowAll() ? 0 : view.zoom);
  }

  const follow = useEffectEvent(() => {
    const before = shown.current;
    shown.current = { layout, scene, size };
    if (!before && left?.scene === scene) return setViewport(left.view);
    if (before?.scene !== scene) return show(chosenBox());
    const view = anchored(before.layout, layout, [chosenBox()], getViewport(), size);
    const showedAll = isInView(boundsOf(before.layout), getViewport(), before.size);
    const isCutOff = view && showedAll && canShowAll() && !isInView(boundsOf(layout), view, size);
    return !view || isCutOff ? show(chosenBox()) : setViewport(view);
  });
  useLayoutEffect(() => void (width && follow()), [layout, scene, width, height]);

  const chosen = useTeam((state) => state.selection?.serial);
  const working = useChat((chat) => (isBusy(chat) ? chat.active : undefined));
  const revealNow = useEffectEvent(reveal);
  useEffect(() => void (chosen && revealNow(useTeam.getState().selection?.id ?? "")), [chosen]);
  useEffect(() => void (working && revealNow(working)), [working]);

  const remember = (view: Viewport) => {
    left = { scene, view };
  };
  return { fit, reveal, remember, find: (id: string) => show(id, getViewport().zoom), isFar, showsAll };
}
