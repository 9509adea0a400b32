import { type ChangeEvent, type SubmitEvent, useState } from "react";
import type { Field } from "../types";
import { SchemaEditor } from "./SchemaEditor";

export type ControlProps = {
  id: string;
  field: Field;
  value: Field["value"];
  describedBy: string;
  invalid: boolean;
  onType: (text: string) => void;
  /** Sends what was typed. */
  onLeave: () => void;
  onPick: (value: Field["value"]) => void;
};

const MOST_UNFILTERED = 8;

export function Control(props: ControlProps) {
  const { id, field, value, onType, onLeave, onPick } = props;
  const shared = { id, "aria-describedby": props.describedBy, "aria-invalid": props.invalid };
  const typed = {
    ...shared,
    value: String(value),
    placeholder: field.placeholder,
    readOnly: field.locked,
    spellCheck: false,
    onChange: (event: ChangeEvent<HTMLInputElement | HTMLTextAreaElement>) => onType(event.target.value),
    onBlur: onLeave,
  };

  switch (field.kind) {
    case "text":
    case "lines":
    case "code":
      return <textarea {...typed} />;
    case "schema":
      return field.locked ? (
        <textarea {...typed} />
      ) : (
        <SchemaEditor {...props} asYaml={<textarea {...typed} />} />
      );
    case "toggle":
      return (
        <input
          {...shared}
          type="checkbox"
          checked={!!value}
          disabled={field.locked}
          onChange={() => onPick(!value)}
        />
      );
    case "picks":
      return <Picks {...props} />;
    case "add":
      return <Adder {...props} />;
    case "choice":
      return (
        <select
          {...shared}
          value={String(value)}
          disabled={field.locked}
          onChange={(event) => onPick(event.target.value)}
        >
          <Options field={field} />
        </select>
      );
    default:
      return (
        <>
          <input
            {...typed}
            list={field.options.length ? `${id}-options` : undefined}
            autoComplete="off"
            onKeyDown={({ key, nativeEvent }) => key === "Enter" && !nativeEvent.isComposing && onLeave()}
          />
          <datalist id={`${id}-options`}>
            <Options field={field} />
          </datalist>
        </>
      );
  }
}

function Options({ field }: { field: Field }) {
  return field.options.map(({ value, label, hint }) => (
    <option key={value} value={value} title={hint}>
      {label}
    </option>
  ));
}

function Picks({ id, field, value, onPick }: ControlProps) {
  const [filter, setFilter] = useState("");
  const picked = value as string[];
  const toggle = (name: string) =>
    onPick(picked.includes(name) ? picked.filter((other) => other !== name) : [...picked, name]);
  const options = field.options.filter(({ label, hint }) =>
    `${label} ${hint}`.toLowerCase().includes(filter.toLowerCase()),
  );
  return (
    <>
      {(filter || field.options.length > MOST_UNFILTERED) && (
        <input
          type="search"
          aria-label={`Filter ${field.label.toLowerCase()}`}
          placeholder={`Filter ${field.options.length}, with ${picked.length} ticked`}
          onChange={(event) => setFilter(event.target.value)}
        />
      )}
      <fieldset id={id} className="picks" aria-labelledby={`${id}-label`} disabled={field.locked}>
        {options.map(({ value, label, hint }) => (
          <label key={value} className="pick" title={hint}>
            <input type="checkbox" checked={picked.includes(value)} onChange={() => toggle(value)} />
            <span className="clip">{label}</span>
            <span className="clip muted aside">{hint}</span>
          </label>
        ))}
      </fieldset>
    </>
  );
}

function Adder({ id, field, onPick }: ControlProps) {
  function add(event: SubmitEvent<HTMLFormElement>) {
    event.preventDefault();
    onPick(String(new FormData(event.currentTarget).get("option")));
  }

  if (!field.options.length) return null;
  return (
    <form className="row" onSubmit={add}>
      <select id={id} name="option">
        <Options field={field} />
      </select>
      <button type="submit" className="button">
        Add
      </button>
    </form>
  );
}
