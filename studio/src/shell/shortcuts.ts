import { act, inTurn, remove, select, useTeam } from "../team";
import { useView } from "./view";

export function onShortcut(event: KeyboardEvent) {
  const { team, selection } = useTeam.getState();
  const focused = event.target as HTMLElement;
  const isTyping = focused.matches("input:not([type=checkbox]), textarea");
  const key = `${event.ctrlKey || event.metaKey ? "mod+" : ""}${event.key.toLowerCase()}`;

  if (key === "escape" && selection && !focused.closest(".chat")) {
    focused.blur(); // a field sends its text when it is left, and a rename then draws its box anew
    select();
    inTurn(async () => useView.setState({ toFocus: selection.id }));
  }
  if (!team?.editable) return;
  if (key === "mod+s") {
    event.preventDefault();
    focused.blur();
    focused.focus();
    act("save");
  } else if (key === "mod+z" && !isTyping) {
    event.preventDefault();
    act(event.shiftKey ? "redo" : "undo");
  } else if (key === "delete" || key === "backspace") {
    if (focused.matches(".box, .arrow-label")) remove({ id: focused.id });
  }
}
