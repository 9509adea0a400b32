/** A thread's status, in the words that every view uses. */
export const statusWords: Record<string, string> = {
  running: "Running",
  done: "Answered",
  paused: "Waiting for a decision",
  held: "With a person",
  failed: "Failed",
  cancelled: "Stopped",
  crashed: "Interrupted",
};
