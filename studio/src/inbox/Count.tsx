import { useEffect } from "react";
import { useListing } from "./listing";

/** How many threads need a person. The window's title says so too. */
export function Count() {
  const waiting = useListing().data?.waiting ?? 0;
  useEffect(() => {
    document.title = document.title.replace(/^(\(\d+\) )?/, waiting ? `(${waiting}) ` : "");
  }, [waiting]);
  return waiting ? (
    <span className="count" title={`${waiting} waiting`} aria-hidden="true">
      {waiting}
    </span>
  ) : null;
}
