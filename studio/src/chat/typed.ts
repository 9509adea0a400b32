// What is typed but not sent. It outlasts its field, which a run can take away, and a reload.
import { create } from "zustand";
import { createJSONStorage, persist } from "zustand/middleware";

const useTexts = create(
  persist<Record<string, string>>(() => ({}), {
    name: "typed",
    storage: createJSONStorage(() => sessionStorage),
  }),
);

/** The text is undefined until something is typed, and again once it is set to that. */
export function useTyped(...names: string[]) {
  const key = JSON.stringify(names);
  const text = useTexts((texts) => texts[key]);
  const setText = (change?: string | ((now?: string) => string | undefined)) => {
    const { [key]: now, ...others } = useTexts.getState();
    const text = typeof change === "function" ? change(now) : change;
    useTexts.setState(text === undefined ? others : { ...others, [key]: text }, true);
  };
  return [text, setText] as const;
}

/** What is left of a field once `sent` has gone: whatever was typed after it. */
export const without = (sent: string) => (now?: string) =>
  now?.startsWith(sent) ? now.slice(sent.length) : now;
