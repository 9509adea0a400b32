import type { ChangeEvent } from "react";
import type { Field } from "../types";

type Props = {
  id: string;
  field: Field;
  value: Field["value"];
  invalid: boolean;
  onType: (value: string) => void;
  onCommit: (value: Field["value"]) => void;
};

export function Control(props: Props) {
  const { id, field, value, invalid, onType, onCommit } = props;
  const shared = { id, "aria-describedby": `${id}-hint`, "aria-invalid": invalid };
  const typed = {
    ...shared,
    value: String(value),
    placeholder: field.placeholder,
    readOnly: field.locked,
    onChange: (event: ChangeEvent<HTMLInputElement | HTMLTextAreaElement>) => onType(event.target.value),
    onBlur: () => onCommit(value),
  };

  switch (field.kind) {
    case "text":
    case "code":
      return <textarea {...typed} spellCheck={false} />;
    case "toggle":
      return (
        <input
          {...shared}
          type="checkbox"
          checked={!!value}
          disabled={field.locked}
          onChange={() => onCommit(!value)}
        />
      );
    case "picks":
      return <Picks {...props} />;
    case "choice":
      return (
        <select
          {...shared}
          value={String(value)}
          disabled={field.locked}
          onChange={(event) => onCommit(event.target.value)}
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
            spellCheck={false}
            onKeyDown={({ key }) => key === "Enter" && onCommit(value)}
          />
          <datalist id={`${id}-options`}>
            <Options field={field} />
          </datalist>
        </>
      );
  }
}

function Options({ field }: { field: Field }) {
  return field.options.map(({ value, label }) => (
    <option key={value} value={value}>
      {label}
    </option>
  ));
}

function Picks({ id, field, value, onCommit }: Props) {
  const picked = value as string[];
  const toggle = (name: string) =>
    onCommit(picked.includes(name) ? picked.filter((other) => other !== name) : [...picked, name]);
  return (
    <fieldset id={id} aria-labelledby={`${id}-label`} disabled={field.locked}>
      {field.options.map(({ value, label, hint }) => (
        <label key={value} className="pick" title={hint}>
          <input type="checkbox" checked={picked.includes(value)} onChange={() => toggle(value)} />
          <span className="clip">{label}</span>
          <span className="clip muted aside">{hint}</span>
        </label>
      ))}
    </fieldset>
  );
}
