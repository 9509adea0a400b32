// The team as Python last described it, and the requests that change it.
import { create } from "zustand";
import { get, messageOf, post, query } from "./api";
import type { Edit, Field, TeamView } from "./types";

/** What the inspector shows. A rename changes `id` in place, so that edits queued behind it still land. */
export type Selection = { id: string; serial: number };

type State = { team?: TeamView; selection?: Selection; offline: string; refusal: string };
type Changed = { team: TeamView; subject: string };

export const useTeam = create<State>(() => ({ offline: "", refusal: "" }));

let serial = 0;
let queue: Promise<unknown> = Promise.resolve();

/** Requests go one at a time, so a save follows the edit that came just before it. */
export function inTurn<Result>(task: () => Promise<Result>): Promise<Result> {
  const result = queue.then(task);
  queue = result.catch(() => {});
  return result;
}

export function select(id?: string) {
  if (id === useTeam.getState().selection?.id) return;
  useTeam.setState({ selection: id ? { id, serial: ++serial } : undefined });
}

export const refresh = () =>
  inTurn(async () => {
    const { team: known, offline } = useTeam.getState();
    const team = await get<TeamView | null>(query("team", { known: known?.revision ?? "" }));
    if (team || offline) useTeam.setState({ team: team ?? known, offline: "" });
  }).catch((error) => useTeam.setState({ offline: messageOf(error) }));

const change = (path: string, body: () => object = () => ({})) =>
  inTurn(async () => {
    const { team, subject } = await post<Changed>(path, body());
    useTeam.setState({ team, refusal: "" });
    if (subject) select(subject);
  }).catch(refuse);

export const act = (action: "undo" | "redo" | "save" | "revert") => change(`team/${action}`);

export const edit = (wanted: Edit) => change("team/edit", () => wanted);

export const remove = (selection: Pick<Selection, "id">) =>
  change("team/edit", () => ({ op: "delete", subject: selection.id }));

export const connect = (selection: Selection, target: string, kind: string) =>
  change("team/edit", () => ({ op: "connect", subject: selection.id, target, kind }));

/** Rejects with the reason, for the field to show. */
export const setField = (selection: Selection, key: string, value: Field["value"]) =>
  inTurn(async () => {
    const wanted: Edit = { op: "set", subject: selection.id, key, value };
    const { team, subject } = await post<Changed>("team/edit", wanted);
    selection.id = subject;
    useTeam.setState({ team });
  });

export const refuse = (error: unknown) => useTeam.setState({ refusal: messageOf(error) });
