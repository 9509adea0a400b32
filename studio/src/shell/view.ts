import { create } from "zustand";
import { type Place, placeOf, showInAddress } from "./address";

type State = Place & {
  /** The canvas has the whole window, but for the settings of what is chosen. */
  roomy: boolean;
  /** A box or a label that takes the focus as soon as it is drawn. */
  toFocus: string;
};

export const useView = create<State>(() => ({ ...placeOf(location.hash), roomy: false, toFocus: "" }));

useView.subscribe(showInAddress);
addEventListener("popstate", () => useView.setState(placeOf(location.hash)));

export const showChat = () => useView.setState({ tab: "Canvas", roomy: false });

export const showTrace = (traced: string, step = "") =>
  useView.setState({ tab: "Traces", traced, step, compared: "" });

export const showStep = (step: string) => useView.setState({ step });

export const showInInbox = (opened: string) => useView.setState({ tab: "Inbox", opened });
