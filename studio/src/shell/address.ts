// Where the reader is, kept in the address, so that a reload, Back and a copied link all return there.

export type Place = {
  tab: "Canvas" | "Inbox" | "Traces" | "Evals";
  /** The thread whose trace is shown, its chosen step, and the thread that is shown beside it. */
  traced: string;
  step: string;
  compared: string;
  /** The thread that is open in the inbox. */
  opened: string;
};

const tabs: Place["tab"][] = ["Canvas", "Inbox", "Traces", "Evals"];

export function placeOf(hash: string): Place {
  const values = new URLSearchParams(hash.slice(1));
  const tab = tabs.find((name) => name.toLowerCase() === values.get("view")) ?? "Canvas";
  const thread = values.get("thread") ?? "";
  return {
    tab,
    traced: tab === "Traces" ? thread : "",
    step: values.get("step") ?? "",
    compared: values.get("beside") ?? "",
    opened: tab === "Inbox" ? thread : "",
  };
}

function hashOf({ tab, traced, step, compared, opened }: Place): string {
  if (tab === "Canvas") return "";
  const details = {
    Inbox: { thread: opened },
    Traces: { thread: traced, step, beside: compared },
    Evals: {},
  };
  const values = Object.entries({ view: tab.toLowerCase(), ...details[tab] }).filter(([, value]) => value);
  return `#${new URLSearchParams(values)}`;
}

const trace: Place = { ...placeOf(""), tab: "Traces" };

export const addressOfStep = (traced: string, step: string) => hashOf({ ...trace, traced, step });

export const addressOfComparison = (traced: string, compared: string) =>
  hashOf({ ...trace, traced, compared });

/** Back passes over the steps of one trace, since the arrow keys choose many. */
export function showInAddress(place: Place, before: Place) {
  const hash = hashOf(place);
  if (hash === hashOf(placeOf(location.hash))) return;
  const isSameTrace = hash === hashOf({ ...before, step: place.step });
  history[isSameTrace ? "replaceState" : "pushState"](null, "", location.pathname + hash);
}
