// The conversation beside the canvas.
import { isServed } from "../api";
import { useTeam } from "../team";
import { blank, createTalk, open } from "./talk";

export { isBusy } from "./talk";

const newThread = () => `studio-${Math.random().toString(36).slice(2, 10)}`;

export const useChat = createTalk(newThread());

export const startAfresh = () => useChat.setState(blank(newThread()));

export const openThread = (thread: string) => open(useChat, thread);

// The reason why the team could not run may be gone once it changes.
useTeam.subscribe(({ team }, before) => {
  if (before.team && team !== before.team) useChat.setState({ refusal: "" });
});

const beforeReload = isServed ? null : sessionStorage.getItem("thread");
if (beforeReload) openThread(beforeReload);

useChat.subscribe(({ thread, lines, running }) =>
  sessionStorage.setItem("thread", lines.length || running || thread === beforeReload ? thread : ""),
);
