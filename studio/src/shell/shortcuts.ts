import { act, inTurn, remove, select, useTeam } from "../team";
import { save } from "../typed";
import { useView } from "./view";

/** Closes the settings of what is chosen, and puts the focus on it in the canvas. */
export function leave() {
  const { selection } = useTeam.getState();
  (document.activeElement as HTMLElement).blur(); // a field sends its text when it is left
  select();
  inTurn(async () => useView.setState({ toFocus: selection?.id ?? "" })); // a rename draws its box anew
}

export function onShortcut(event: KeyboardEvent) {
  const { team, selection } = useTeam.getState();
  const focused = event.target as HTMLElement;
  const isTyping = focused.matches("input:not([type=checkbox]), textarea, select");
  const key = `${event.ctrlKey || event.metaKey ? "mod+" : ""}${event.key.toLowerCase()}`;
  const finder = document.getElementById("finder");

  if (key === "mod+s" && team?.editable) {
    event.preventDefault();
    save();
  }
  if (focused.closest("dialog") || event.isComposing || useView.getState().tab !== "Canvas") return;
  if (key === "escape" && selection && !focused.closest(".chat")) {
    leave();
  } else if (key === "/" && finder && !isTyping) {
    event.preventDefault();
    finder.focus();
  } else if (key === "mod+z" && team?.editable && (!isTyping || focused.matches("select"))) {
    event.preventDefault();
    act(event.shiftKey ? "redo" : "undo");
  } else if (
    ["delete", "backspace"].includes(key) &&
    team?.editable &&
    focused.matches(".box, .arrow-label")
  ) {
    remove({ id: focused.id });
  }
}
