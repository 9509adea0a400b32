import { CircleCheck, Inbox as InboxIcon } from "lucide-react";
import { showInInbox, useView } from "../shell/view";
import { Notice } from "../ui/Notice";
import { Placeholder, Waiting } from "../ui/Placeholder";
import { dateOf, useFromNow } from "../ui/time";
import { useListing } from "./listing";
import { OpenThread } from "./OpenThread";
import type { Item } from "./types";

export function Inbox() {
  const opened = useView((view) => view.opened);
  const { data: listing, error } = useListing();
  return (
    <div className="panes inbox" data-keeps-focus>
      <section className="pane threads" aria-label="Waiting threads">
        <div className="pane-head tall">
          <div className="titles">
            <h2>Inbox</h2>
            <p className="muted" role="status">
              {listing && `${listing.waiting || "None"} waiting`}
              {listing &&
                listing.total > listing.items.length &&
                `. The first ${listing.items.length} are shown.`}
            </p>
          </div>
        </div>
        {error && listing && <Notice severity="error">This list may be out of date. {error.message}</Notice>}
        {!listing ? (
          <Waiting what="the inbox" error={error?.message} />
        ) : listing.items.length ? (
          <ul className="pane-body">
            {listing.items.map((item) => (
              <Row key={item.id} item={item} isOpen={item.id === opened} />
            ))}
          </ul>
        ) : (
          <Placeholder icon={CircleCheck} title="Nobody is waiting">
            Approvals, questions and threads that are handed to a person arrive here.
          </Placeholder>
        )}
      </section>
      {opened ? (
        <OpenThread key={opened} thread={opened} item={listing?.items.find(({ id }) => id === opened)} />
      ) : (
        <section className="pane wide" aria-label="Thread" tabIndex={-1} data-home>
          {!!listing?.items.length && (
            <Placeholder icon={InboxIcon} title="Choose a thread">
              Read it, then decide, or answer the user and hand it back to an agent.
            </Placeholder>
          )}
        </section>
      )}
    </div>
  );
}

function Row({ item, isOpen }: { item: Item; isOpen: boolean }) {
  const fromNow = useFromNow();
  return (
    <li>
      <button type="button" aria-current={isOpen} onClick={() => showInInbox(item.id)}>
        <span className="row">
          <strong className="clip">{item.title}</strong>
          <time className="muted aside" title={dateOf(item.since)}>
            {fromNow(item.since)}
          </time>
        </span>
        <span className="row muted">
          <span className={item.is_answered ? "dot" : "dot paused"} />
          <span className="clip">{item.needs}</span>
          {item.deadline && <span className="aside">due {fromNow(item.deadline)}</span>}
        </span>
        {(item.owner || item.other_team) && (
          <span className="row muted">
            <span className="clip">{item.owner}</span>
            {item.other_team && <span className="tag">Another team</span>}
          </span>
        )}
      </button>
    </li>
  );
}
