import useSWR from "swr";
import { POLL_MS, query } from "../api";
import type { Trace } from "./types";

const OPEN = ["running", "paused", "held"];

// SWR asks for the interval again only when it is given a new function.
export const useTrace = (thread: string) =>
  useSWR<Trace, Error>(query("trace", { thread }), {
    refreshInterval: (latest) => (OPEN.includes(latest?.status ?? "") ? POLL_MS : 0),
  });
