import useSWR from "swr";
import { POLL_MS, query } from "../api";
import type { Trace } from "./types";

const whileRunning = (latest?: Trace) => (latest?.status === "running" ? POLL_MS : 0);

export const useTrace = (thread: string) =>
  useSWR<Trace, Error>(query("trace", { thread }), { refreshInterval: whileRunning });
