import useSWR from "swr";
import { POLL_MS } from "../api";
import type { Listing } from "./types";

/** It goes on while the tab is hidden, and after a failure, so that the count in the title stays true. */
export const useListing = () =>
  useSWR<Listing, Error>("inbox", {
    refreshInterval: POLL_MS,
    dedupingInterval: POLL_MS / 2,
    refreshWhenHidden: true,
    shouldRetryOnError: true,
    onErrorRetry: (_error, _key, _config, retry) => setTimeout(retry, 2 * POLL_MS),
  });
