import { X } from "lucide-react";
import { type ReactNode, useEffect, useId, useRef } from "react";
import { IconButton } from "./IconButton";

type Props = { title: string; className?: string; onClose: () => void; children: ReactNode };

/** A modal dialog, open for as long as it is drawn. It starts on its text, if it has any to edit. */
export function Dialog({ title, className = "", onClose, children }: Props) {
  const ref = useRef<HTMLDialogElement>(null);
  const heading = useId();
  useEffect(() => {
    ref.current?.showModal();
    ref.current?.querySelector("textarea")?.focus();
  }, []);
  return (
    <dialog ref={ref} className={`dialog ${className}`} aria-labelledby={heading} onClose={onClose}>
      <div className="pane-head">
        <h2 id={heading} className="clip">
          {title}
        </h2>
        <IconButton icon={X} label="Close" onClick={() => ref.current?.close()} />
      </div>
      {children}
    </dialog>
  );
}
