import type { KeyboardEvent } from "react";

/** Enter sends, unless Shift is down, an input method is choosing a word, or the key is still held from before. */
export const onEnter = (send: () => unknown) => (event: KeyboardEvent) => {
  if (event.key !== "Enter" || event.shiftKey || event.nativeEvent.isComposing) return;
  event.preventDefault();
  if (!event.repeat) send();
};
