import { useEffect, useState } from "react";

const UNITS = [
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
] as const;
const TICK_MS = 10_000;

const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
const absolute = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});

export const dateOf = (time: number) => absolute.format(time * 1000);

/** Gives a function that words a time as "5 min ago" or "in 2 hr", and renders again as that changes. */
export function useFromNow() {
  const [, setTicks] = useState(0);
  useEffect(() => {
    const timer = setInterval(() => setTicks((ticks) => ticks + 1), TICK_MS);
    return () => clearInterval(timer);
  }, []);
  return (time: number) => {
    const seconds = time - Date.now() / 1000;
    const unit = UNITS.find(([, size]) => Math.abs(seconds) >= size);
    if (!unit) return seconds > 1 ? "in under a minute" : "just now";
    return relative.format(Math.round(seconds / unit[1]), unit[0]).replace(".", "");
  };
}
