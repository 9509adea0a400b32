import { SearchIcon } from "lucide-react";
import { type KeyboardEvent, useState } from "react";
import type { Box } from "../types";
import { boxIcons } from "./icons";

const MOST_MATCHES = 8;

/** Names come first, and then members whose tools or text have the words. */
function matching(boxes: Box[], query: string) {
  const wanted = query.trim().toLowerCase();
  const has = (text: unknown) => typeof text === "string" && text.toLowerCase().includes(wanted);
  const members = wanted ? boxes.filter(({ kind }) => kind !== "trigger" && kind !== "end") : [];
  const named = members.filter(({ name }) => has(name)).sort((a, b) => a.name.length - b.name.length);
  const described = members.filter((box) =>
    [...box.tools, ...box.fields.map(({ value }) => value)].some(has),
  );
  return [...new Set([...named, ...described])].slice(0, MOST_MATCHES);
}

export function Search({ boxes, onFind }: { boxes: Box[]; onFind: (id: string) => void }) {
  const [query, setQuery] = useState("");
  const [place, setPlace] = useState(0);
  const matches = matching(boxes, query);
  const current = matches[place];

  function search(text: string) {
    setQuery(text);
    setPlace(0);
  }

  function choose({ id }: Box) {
    search("");
    onFind(id);
  }

  function onKeyDown(event: KeyboardEvent) {
    const step = { ArrowDown: 1, ArrowUp: matches.length - 1 }[event.key];
    if (step !== undefined && current) setPlace((place + step) % matches.length);
    else if (event.key === "Enter" && current && !event.nativeEvent.isComposing) choose(current);
    else if (event.key === "Escape" && query) search("");
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  return (
    <div className="finder">
      <SearchIcon />
      <input
        id="finder"
        role="combobox"
        aria-label="Find an agent"
        aria-expanded={!!current}
        aria-controls="finder-matches"
        aria-activedescendant={current && `match/${current.id}`}
        placeholder="Find an agent"
        title="Find an agent (/)"
        autoComplete="off"
        value={query}
        onChange={({ target }) => search(target.value)}
        onKeyDown={onKeyDown}
        onBlur={() => search("")}
      />
      {query.trim() && !current && (
        <p className="matches floating muted" role="status">
          No agent matches.
        </p>
      )}
      <div
        id="finder-matches"
        className="matches floating"
        role="listbox"
        aria-label="Matches"
        hidden={!current}
      >
        {matches.map((box) => {
          const Icon = boxIcons[box.kind];
          return (
            <button
              key={box.id}
              id={`match/${box.id}`}
              type="button"
              role="option"
              tabIndex={-1}
              className="row"
              aria-selected={box === current}
              onMouseDown={(event) => event.preventDefault()} // or the input's blur would close the list
              onClick={() => choose(box)}
            >
              <Icon /> <strong className="clip">{box.name}</strong>
              <span className="clip muted">{box.summary}</span>
            </button>
          );
        })}
      </div>
    </div>
  );
}
