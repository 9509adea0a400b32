// The canvas can show one member alone, with those that its edges lead to and come from.
import { create } from "zustand";
import { type Selection, useTeam } from "../team";
import type { TeamView } from "../types";

/** A selection, rather than an id, so that it follows a rename. */
export const useCentre = create<{ centre?: Selection }>(() => ({}));

export const centreOn = (centre?: Selection) => useCentre.setState({ centre });

export function neighbourhood({ boxes, arrows }: TeamView, centre = "") {
  const middle = boxes.find((box) => box.id === centre);
  if (!middle) return { boxes, arrows, middle };
  const touching = arrows.filter(({ source, target }) => source === centre || target === centre);
  const ends = new Set(touching.flatMap(({ source, target }) => [source, target]));
  const shown = boxes.filter((box) => box === middle || ends.has(box.id));
  // The layout starts from the first box, so that is one from which an edge leads.
  const first = shown.find((box) => touching.some(({ source }) => source === box.id)) ?? middle;
  return { boxes: [...new Set([first, ...shown])], arrows: touching, middle };
}

// What is chosen is always drawn: another member becomes the centre, and another edge ends the mode.
useTeam.subscribe(({ team, selection }) => {
  const { centre } = useCentre.getState();
  if (!team || !centre) return;
  if (selection?.id === centre.id) return selection !== centre && centreOn(selection);
  const { boxes, arrows, middle } = neighbourhood(team, centre.id);
  if (!middle) return centreOn();
  if (!selection || [...boxes, ...arrows].some(({ id }) => id === selection.id)) return;
  centreOn(team.boxes.some(({ id }) => id === selection.id) ? selection : undefined);
});
