import { Maximize2, Trash2 } from "lucide-react";
import { type ReactNode, useId, useState } from "react";
import { type Selection, setField } from "../team";
import { apply, type, typedInto, useTyped } from "../typed";
import type { Field } from "../types";
import { Dialog } from "../ui/Dialog";
import { IconButton } from "../ui/IconButton";
import { Control, type ControlProps } from "./Control";
import { refusalId } from "./Problems";

type Props = { owner: string; fields: Field[]; selection: Selection; children?: ReactNode };

/** The form that Python describes. `children` stand between the everyday fields and the folded groups. */
export function Fields({ owner, fields, selection, children }: Props) {
  const row = (field: Field) => (
    <FieldRow key={field.key} owner={owner} field={field} selection={selection} />
  );
  const groups = [...new Set(fields.map((field) => field.group))].filter(Boolean);
  const inGroup = (group: string) => fields.filter((field) => field.group === group);
  return (
    <>
      {inGroup("").map(row)}
      {children}
      {groups.length > 0 && (
        <div>
          {groups.map((group) => (
            <Group key={group} title={group} fields={inGroup(group)} selection={selection}>
              {inGroup(group).map(row)}
            </Group>
          ))}
        </div>
      )}
    </>
  );
}

type GroupProps = { title: string; fields: Field[]; selection: Selection; children: ReactNode };

/** It starts open if text in it is waiting to be put right. */
function Group({ title, fields, selection, children }: GroupProps) {
  const [startsOpen] = useState(() =>
    fields.some(({ key }) => typedInto(useTyped.getState().entries, selection.id, key)),
  );
  const count = fields.filter(
    ({ kind, value }) => value && ["item", "schema", "number"].includes(kind),
  ).length;
  const isOn = fields.some(({ key, value }) => key === "router" && value);
  return (
    <details className="more" open={startsOpen}>
      <summary>
        <span>{title}</span>
        {(isOn || count > 0) && <span className="aside">{isOn ? "On" : `${count} set`}</span>}
      </summary>
      <div className="stack">{children}</div>
    </details>
  );
}

function FieldRow({ owner, field, selection }: { owner: string; field: Field; selection: Selection }) {
  const id = useId();
  const typed = useTyped(({ entries }) => typedInto(entries, selection.id, field.key));
  const [picked, setPicked] = useState<Field["value"]>(); // shown until Python has answered
  const value = typed?.value ?? picked ?? field.value;

  async function pick(next: Field["value"]) {
    setPicked(next);
    await setField(selection, field, next, value);
    setPicked((latest) => (latest === next ? undefined : latest));
  }

  if (field.kind === "item") {
    return (
      <div className="row item">
        <strong className="clip">{field.label}</strong>
        <IconButton icon={Trash2} label={`Remove ${field.label}`} onClick={() => pick("")} />
      </div>
    );
  }
  const control: ControlProps = {
    id,
    field,
    value,
    describedBy: typed?.refusal ? refusalId(typed) : `${id}-hint`,
    invalid: !!typed?.refusal,
    onType: (text) => type(selection, field, text),
    onLeave: () => apply(selection, field.key),
    onPick: pick,
  };
  const chosen = field.options.find((option) => option.value === field.value);
  return (
    <div className={`field ${field.kind}`}>
      <label htmlFor={id} id={`${id}-label`}>
        {field.label}
      </label>
      {field.key === "instructions" && field.kind === "text" && <LargeEditor owner={owner} {...control} />}
      <Control {...control} />
      <p id={`${id}-hint`} className="hint">
        {chosen?.hint || field.hint}
      </p>
    </div>
  );
}

function LargeEditor({ owner, ...control }: ControlProps & { owner: string }) {
  const [isOpen, setOpen] = useState(false);
  const words = String(control.value).split(/\s+/).filter(Boolean).length;

  function close() {
    control.onLeave();
    setOpen(false);
  }

  return (
    <>
      <IconButton
        icon={Maximize2}
        label="Open the large editor"
        className="quiet corner"
        onClick={() => setOpen(true)}
      />
      {isOpen && (
        <Dialog title={`${control.field.label} of ${owner}`} className="large-editor" onClose={close}>
          <textarea
            aria-label="Text"
            value={String(control.value)}
            readOnly={control.field.locked}
            placeholder={control.field.placeholder}
            onChange={(event) => control.onType(event.target.value)}
          />
          <form method="dialog" className="dialog-foot">
            <span className="hint">{words === 1 ? "1 word" : `${words.toLocaleString()} words`}</span>
            <button type="submit" className="button primary">
              Done
            </button>
          </form>
        </Dialog>
      )}
    </>
  );
}
