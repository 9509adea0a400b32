import { CircleAlert, LoaderCircle, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";

type Props = { icon: LucideIcon; title: string; children?: ReactNode };

/** What a pane shows when it has nothing else to. */
export function Placeholder({ icon: Icon, title, children }: Props) {
  return (
    <div className="placeholder">
      <Icon />
      <h2>{title}</h2>
      <p>{children}</p>
    </div>
  );
}

/** A request that has not answered yet, or has failed. */
export function Waiting({ what, error }: { what: string; error?: string | undefined }) {
  return error ? (
    <div className="placeholder failed" role="alert">
      <CircleAlert />
      <h2>Could not open {what}</h2>
      <p>{error}</p>
    </div>
  ) : (
    <div className="placeholder loading" role="status">
      <LoaderCircle className="spin" />
      <p>Opening {what}…</p>
    </div>
  );
}
