import { create } from "zustand";

type State = { tab: "Canvas" | "Traces"; traced: string };

export const useView = create<State>(() => ({ tab: "Canvas", traced: "" }));

export const showTrace = (traced: string) => useView.setState({ tab: "Traces", traced });
