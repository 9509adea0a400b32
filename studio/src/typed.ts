// Text that is being typed into a field, or that Python refused. It outlasts its form, and a reload.
import { create } from "zustand";
import { createJSONStorage, persist } from "zustand/middleware";
import { messageOf } from "./api";
import { act, inTurn, type Selection, sendField, titleOf, useTeam } from "./team";
import type { Field, TeamView } from "./types";

export type Typed = {
  file: string;
  subject: string;
  key: string;
  /** The field and its owner, in words, since either may have left the team. */
  title: string;
  value: string;
  /** What the field held when the typing began. Python merges any change since then. */
  was: string;
  refusal: string;
};

export const useTyped = create(
  persist(() => ({ entries: [] as Typed[] }), {
    name: "typed",
    storage: createJSONStorage(() => sessionStorage),
  }),
);

const openFile = () => useTeam.getState().team?.name ?? "";

export const typedInto = (entries: Typed[], subject: string, key: string) =>
  entries.find((entry) => entry.file === openFile() && entry.subject === subject && entry.key === key);

const find = (subject: string, key: string) => typedInto(useTyped.getState().entries, subject, key);

function update(change: (entry: Typed) => Typed | undefined) {
  useTyped.setState(({ entries }) => ({ entries: entries.flatMap((entry) => change(entry) ?? []) }));
}

const replace = (old: Typed | undefined, next?: Typed) => update((entry) => (entry === old ? next : entry));

export const discard = (entry: Typed) => replace(entry);

export const subjectOf = (team: TeamView | undefined, id: string) =>
  team && [...team.boxes, ...team.arrows].find((subject) => subject.id === id);

/** The field that the text is for, unless it has left the team. */
export const fieldOf = (team: TeamView | undefined, { subject, key }: Typed) =>
  subjectOf(team, subject)?.fields.find((field) => field.key === key);

export function type({ id: subject }: Selection, field: Field, value: string) {
  const begun = find(subject, field.key);
  if (begun) return replace(begun, { ...begun, value });
  const owner = subjectOf(useTeam.getState().team, subject);
  const title = owner ? `${field.label} of ${titleOf(owner)}` : field.label;
  const entry = { file: openFile(), subject, key: field.key, title, value, was: String(field.value) };
  useTyped.setState(({ entries }) => ({ entries: [...entries, { ...entry, refusal: "" }] }));
}

/** Sends what is typed in a field. It is read when its turn comes, so no text is sent twice. */
export const apply = (selection: Selection, key: string) =>
  inTurn(async () => {
    const sent = find(selection.id, key);
    if (!sent) return;
    const shown = () => fieldOf(useTeam.getState().team, { ...sent, subject: selection.id })?.value;
    if (sent.value === shown() || sent.value === sent.was) return discard(sent);
    try {
      await sendField(selection, key, sent.value, sent.was);
    } catch (error) {
      const latest = find(sent.subject, key);
      return replace(latest, latest && { ...latest, refusal: messageOf(error) });
    }
    update((entry) => {
      if (entry.file !== sent.file || entry.subject !== sent.subject) return entry;
      if (entry.key !== key) return { ...entry, subject: selection.id }; // which a rename changes
      if (entry.value === sent.value) return undefined;
      return { ...entry, subject: selection.id, was: String(shown()), refusal: "" };
    });
  });

function applyEntry({ subject, key }: Typed) {
  const { selection } = useTeam.getState();
  return apply(selection?.id === subject ? selection : { id: subject, serial: 0 }, key);
}

/** Puts the text in place of what the file has come to hold. */
export function insist(entry: Typed, held: string) {
  replace(entry, { ...entry, was: held });
  applyEntry(entry);
}

export function save() {
  useTyped.getState().entries.forEach(applyEntry);
  act("save");
}

/** What is typed for the open file, and the part of that which Save could not take. */
export function useUnapplied(team: TeamView) {
  const typed = useTyped((state) => state.entries).filter((entry) => entry.file === team.name);
  return { typed, stuck: typed.filter((entry) => entry.refusal || !fieldOf(team, entry)) };
}

// Closing the tab is the one way to lose it.
addEventListener("beforeunload", (event) => {
  if (useTyped.getState().entries.some((entry) => entry.file === openFile())) event.preventDefault();
});
