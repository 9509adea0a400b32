import { type ReactNode, useEffect, useId, useState } from "react";
import { messageOf } from "../api";
import { refuse, type Selection, setField } from "../team";
import type { Field } from "../types";
import { Control } from "./Control";

type Props = { fields: Field[]; selection: Selection; children?: ReactNode };

/** The form that Python describes. `children` stand between the everyday fields and the rest. */
export function Fields({ fields, selection, children }: Props) {
  const rows = (advanced: boolean) =>
    fields
      .filter((field) => field.advanced === advanced)
      .map((field) => <FieldRow key={field.key} field={field} selection={selection} />);
  return (
    <>
      {rows(false)}
      {children}
      {fields.some((field) => field.advanced) && (
        <details className="more">
          <summary>More settings</summary>
          <div className="stack">{rows(true)}</div>
        </details>
      )}
    </>
  );
}

function FieldRow({ field, selection }: { field: Field; selection: Selection }) {
  const id = useId();
  const [draft, setDraft] = useState<Field["value"]>();
  const [refusal, setRefusal] = useState("");

  // Python holds every other unsaved edit, but not text that is still being typed.
  const isUnsent = draft !== undefined && draft !== field.value;
  useEffect(() => {
    if (!isUnsent) return;
    const warn = (event: Event) => event.preventDefault();
    addEventListener("beforeunload", warn);
    return () => removeEventListener("beforeunload", warn);
  }, [isUnsent]);

  async function commit(value: Field["value"]) {
    setDraft(value);
    try {
      if (value !== field.value) await setField(selection, field.key, value);
      setDraft((latest) => (latest === value ? undefined : latest));
      setRefusal("");
    } catch (error) {
      if (!document.getElementById(id)) refuse(`${field.label} was not changed. ${messageOf(error)}`); // its form has gone
      setRefusal(messageOf(error));
      if (field.kind === "choice" || typeof value !== "string") setDraft(undefined); // typed text is kept
    }
  }

  const hint = refusal || field.options.find(({ value }) => value === field.value)?.hint || field.hint;
  return (
    <div className={`field ${field.kind}`}>
      <label htmlFor={id} id={`${id}-label`}>
        {field.label}
      </label>
      <Control
        id={id}
        field={field}
        value={draft ?? field.value}
        invalid={!!refusal}
        onType={setDraft}
        onCommit={commit}
      />
      <p id={`${id}-hint`} className={refusal ? "hint refused" : "hint"} aria-live="polite">
        {hint}
      </p>
    </div>
  );
}
