// How a box or an arrow stands out: selected, faulty, or on the path of the chat's latest turn.
import { useChat } from "../chat/state";
import { isFocusFree } from "../shell/focus";
import { useView } from "../shell/view";
import { useTeam } from "../team";

function takeFocus(element: HTMLElement | null) {
  if (!element) return;
  if (isFocusFree()) element.focus();
  useView.setState({ toFocus: "" });
}

export function useMarks(id: string) {
  const selected = useTeam((state) => state.selection?.id === id);
  const finding = useTeam((state) => state.team?.findings.find((found) => found.subject === id));
  const lit = useChat((chat) => (chat.active === id ? "active" : chat.trail.has(id) ? "visited" : ""));
  const ref = useView((view) => (view.toFocus === id ? takeFocus : undefined));
  return {
    ref,
    selected,
    finding,
    lit,
    classes: `${lit} ${selected ? "chosen" : ""} ${finding?.severity ?? ""}`,
  };
}
