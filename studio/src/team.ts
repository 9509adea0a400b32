// The team as Python last described it, and the requests that change it.
import { create } from "zustand";
import { get, messageOf, post, query } from "./api";
import type { Arrow, Box, Edit, Field, TeamView } from "./types";
import { clickEnded } from "./ui/pointer";

/** What the inspector shows. A rename changes `id` in place, so that edits queued behind it still land. */
export type Selection = { id: string; serial: number };

type State = { team?: TeamView; selection?: Selection; offline: string; refusal: string };
type Changed = { team: TeamView; subject: string };

export const useTeam = create<State>(() => ({ offline: "", refusal: "" }));

let serial = 0;
let choices = 0;
let queue: Promise<unknown> = Promise.resolve();

/** Requests go one at a time, so a save follows the edit that came just before it. */
export function inTurn<Result>(task: () => Promise<Result>): Promise<Result> {
  const result = queue.then(task);
  queue = result.catch(() => {});
  return result;
}

function show(id?: string) {
  if (id === useTeam.getState().selection?.id) return;
  useTeam.setState({ selection: id ? { id, serial: ++serial } : undefined });
}

export function select(id?: string) {
  choices++;
  show(id);
}

export const titleOf = (subject: Box | Arrow) =>
  "title" in subject ? subject.title : subject.kind === "trigger" ? "the team" : subject.name;

/** Whatever the answer, it is not drawn in the middle of a click. */
const ask = (path: string, body: object) => post<Changed>(path, body).finally(clickEnded);

export const refresh = () =>
  inTurn(async () => {
    const { team: known, offline } = useTeam.getState();
    const team = await get<TeamView | null>(query("team", { known: known?.revision ?? "" })).finally(
      clickEnded,
    );
    if (team || offline) useTeam.setState({ team: team ?? known, offline: "" });
  }).catch((error) => useTeam.setState({ offline: messageOf(error) }));

/** It shows what it changed, unless the user has chosen something else in the meantime. */
function change(path: string, body: () => object = () => ({})) {
  const choicesBefore = choices;
  return inTurn(async () => {
    const { team, subject } = await ask(path, body());
    useTeam.setState({ team, refusal: "" });
    if (subject && choices === choicesBefore) show(subject);
  }).catch(refuse);
}

export const act = (action: "undo" | "redo" | "save" | "revert") => change(`team/${action}`);

export const edit = (wanted: Edit) => change("team/edit", () => wanted);

export const remove = (selection: Pick<Selection, "id">) =>
  change("team/edit", () => ({ op: "delete", subject: selection.id }));

export const connect = (selection: Selection, target: string, kind: string) =>
  change("team/edit", () => ({ op: "connect", subject: selection.id, target, kind }));

export const resolve = (choices: object) => change("team/resolve", () => ({ choices }));

/** Call it in turn. It rejects with the reason. */
export async function sendField(
  selection: Selection,
  key: string,
  value: Field["value"],
  was: Field["value"],
) {
  const wanted: Edit = { op: "set", subject: selection.id, key, value, was };
  const { team, subject } = await ask("team/edit", wanted);
  selection.id = subject;
  useTeam.setState({ team, refusal: "" });
}

export const setField = (selection: Selection, field: Field, value: Field["value"], was: Field["value"]) =>
  inTurn(() => sendField(selection, field.key, value, was)).catch((error) =>
    refuse(`${field.label} was not changed. ${messageOf(error)}`),
  );

export const refuse = (error: unknown) => useTeam.setState({ refusal: messageOf(error) });
