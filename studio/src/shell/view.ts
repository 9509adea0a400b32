import { create } from "zustand";

type State = {
  tab: "Canvas" | "Traces";
  traced: string;
  /** The canvas has the whole window, but for the settings of what is chosen. */
  roomy: boolean;
  /** A box or a label that takes the focus as soon as it is drawn. */
  toFocus: string;
};

export const useView = create<State>(() => ({ tab: "Canvas", traced: "", roomy: false, toFocus: "" }));

export const showChat = () => useView.setState({ tab: "Canvas", roomy: false });

export const showTrace = (traced: string) => useView.setState({ tab: "Traces", traced });
