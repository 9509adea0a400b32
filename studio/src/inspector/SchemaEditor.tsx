import { Plus, X } from "lucide-react";
import { type ReactNode, useState } from "react";
import { flushSync } from "react-dom";
import { IconButton } from "../ui/IconButton";
import type { ControlProps } from "./Control";
import { type Row, rowsOf, textOf } from "./schema";

const types: Record<string, string> = {
  string: "Text",
  number: "Number",
  integer: "Whole number",
  boolean: "Yes or no",
  "[string]": "List of texts",
  "[number]": "List of numbers",
};
const ONE_OF = "low | high";

export function SchemaEditor(props: ControlProps & { asYaml: ReactNode }) {
  const rows = rowsOf(String(props.value));
  const [wantsYaml, setWantsYaml] = useState(false);
  if (!rows && !wantsYaml) setWantsYaml(true); // and it stays, so that typing never swaps the control
  return (
    <>
      <button
        type="button"
        className="link corner"
        disabled={!rows}
        title={rows ? undefined : "This schema is more than a list of fields."}
        onClick={() => setWantsYaml(!wantsYaml)}
      >
        {wantsYaml ? "Edit as fields" : "Edit as YAML"}
      </button>
      {wantsYaml || !rows ? props.asYaml : <Rows {...props} rows={rows} />}
    </>
  );
}

function Rows({ id, rows, invalid, describedBy, onType, onLeave }: ControlProps & { rows: Row[] }) {
  const type = (index: number, change: Partial<Row>) =>
    onType(textOf(rows.map((row, other) => (other === index ? { ...row, ...change } : row))));

  function set(next: Row[]) {
    onType(textOf(next));
    onLeave();
  }

  function add() {
    let number = rows.length + 1;
    while (rows.some(({ name }) => name === `field_${number}`)) number++;
    flushSync(() => set([...rows, { name: `field_${number}`, type: "string", required: true }]));
    (document.getElementById(`${id}-${rows.length}`) as HTMLInputElement | null)?.select();
  }

  const text = {
    "aria-invalid": invalid,
    "aria-describedby": describedBy,
    spellCheck: false,
    onBlur: onLeave,
  };
  return (
    <fieldset className="schema-rows" aria-labelledby={`${id}-label`}>
      {rows.map((row, index) => (
        <div key={index} className="schema-row">
          <input
            {...text}
            id={`${id}-${index}`}
            aria-label={`Name of field ${index + 1}`}
            value={row.name}
            onChange={({ target }) => type(index, { name: target.value })}
          />
          <IconButton
            icon={X}
            label={`Remove field ${index + 1}`}
            onClick={() => set(rows.toSpliced(index, 1))}
          />
          <div className="row">
            <select
              aria-label={`Type of field ${index + 1}`}
              value={Object.hasOwn(types, row.type) ? row.type : ONE_OF}
              onChange={({ target }) => set(rows.with(index, { ...row, type: target.value }))}
            >
              {Object.entries({ ...types, [ONE_OF]: "One of…" }).map(([value, name]) => (
                <option key={value} value={value}>
                  {name}
                </option>
              ))}
            </select>
            <label className="pick">
              <input
                type="checkbox"
                checked={row.required}
                onChange={() => set(rows.with(index, { ...row, required: !row.required }))}
              />
              Required
            </label>
          </div>
          {!Object.hasOwn(types, row.type) && (
            <input
              {...text}
              className="choices"
              aria-label={`Choices of field ${index + 1}`}
              placeholder={ONE_OF}
              value={row.type}
              onChange={({ target }) => type(index, { type: target.value })}
            />
          )}
        </div>
      ))}
      <button type="button" className="button" onClick={add}>
        <Plus /> Add field
      </button>
    </fieldset>
  );
}
