"""`tasuki trace`."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator
from typing import Annotated

import typer

from tasuki import Model, Threads, UsageError
from tasuki._utils.blocking import block_on
from tasuki._utils.schema import to_text
from tasuki.cli.loading import AnyTeam, StoreOption, TeamOption, import_team, open_threads
from tasuki.cli.options import JsonOption, ThreadArgument
from tasuki.cli.terminal import (
    BOLD,
    CYAN,
    RED,
    YELLOW,
    has_colour,
    note,
    one_line,
    print_json,
    printable,
    stdout_reserved,
    styled,
    width_of,
)
from tasuki.completion import Request
from tasuki.spans import Span, spans_of
from tasuki.tracing.span_rows import SpanRow, span_row, summary

_COLUMNS = "{:>6} {:>9} {:>7} {:>9}  "
_STYLES = {"run": BOLD, "job": BOLD, "agent": CYAN, "wait": YELLOW}
_NARROWEST_LABEL = 30
_LONGEST_CALL = 120


def trace(
    context: typer.Context,
    thread: ThreadArgument,
    request: Annotated[
        int | None,
        typer.Option("--request", "-r", metavar="EVENT", help="Show what this model call was sent."),
    ] = None,
    wire: Annotated[
        bool, typer.Option("--wire", help="With --request: as the provider's JSON body.")
    ] = False,
    last: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the last N runs.")] = None,
    store: StoreOption = None,
    team: TeamOption = None,
    as_json: JsonOption = False,
) -> None:
    """Show a thread as a tree of agents and calls, with times, tokens and cost."""
    if context.args:  # TEAM THREAD, as `resume` takes them
        corrected = shlex.join([context.args[0], "--team", thread])
        raise UsageError(f"Name the team with an option: tasuki trace {corrected}")
    if wire and request is None:
        raise UsageError("--wire needs the model call to show: --request EVENT.")
    with stdout_reserved():
        owner = import_team(team) if team else None
    with open_threads(store, owner) as threads:
        if request is None:
            _print_trace(threads, thread, last, as_json)
            return
        sent = block_on(threads.request(thread, request))
        if wire:
            print_json(_model_of(threads, thread, request, owner).preview(sent), indent=2)
        elif as_json:
            print_json(_request_fields(sent))
        else:
            _print_request(sent)


def _print_trace(threads: Threads, thread: str, last: int | None, as_json: bool) -> None:
    has_crashed = block_on(threads.info(thread)).status == "crashed"
    spans = spans_of(block_on(threads.events(thread)), crashed=has_crashed)
    starts = [place for place, span in enumerate(spans) if span.kind == "run"]
    if last and last < len(starts):
        spans = spans[starts[-last] :]
    if as_json:
        print_json(spans)
    else:
        _print_tree(spans)


def _print_tree(spans: list[Span]) -> None:
    colour = has_colour(sys.stdout)
    width = width_of(sys.stdout)
    print(styled(_COLUMNS.format("EVENT", "TIME", "TOKENS", "COST").rstrip(), BOLD, colour))
    for top in spans:
        for branches, span in _with_branches(top, "", ""):
            row = span_row(span)
            lead = _COLUMNS.format(span.seq, row.time, row.tokens, row.cost) + branches
            label = one_line(_label(span, row), max(width - len(lead), _NARROWEST_LABEL))
            style = RED if row.failed else _STYLES.get(span.kind, "")
            print(lead + styled(label, style, colour and bool(style)))
    sys.stdout.flush()
    note(" · ".join([*summary(spans), "--request EVENT shows what a model was sent"]))


def _with_branches(span: Span, branch: str, trunk: str) -> Iterator[tuple[str, Span]]:
    """Yield each span with the lines that lead to it. Rich's trees take far longer to load and to draw."""
    yield branch, span
    for child in span.children:
        if child is span.children[-1]:
            yield from _with_branches(child, trunk + "└ ", trunk + "  ")
        else:
            yield from _with_branches(child, trunk + "├ ", trunk + "│ ")


def _label(span: Span, row: SpanRow) -> str:
    status = f" [{row.status}]" if row.status else ""
    if span.kind == "run":
        return f"run{status} {row.name}" + (f" ({row.detail})" if row.detail else "")
    if span.kind == "note":
        return row.detail
    if span.kind == "agent" and span.input in ("model", "router", "graph") and not span.output:
        return row.name  # the line before it says how control came
    name = f"model {row.name}" if span.kind == "model" else one_line(row.name, _LONGEST_CALL)
    separator = " → " if span.kind == "tool" else ": "
    return f"{name}{status}{separator}{row.detail}" if row.detail else name + status


def _request_fields(request: Request) -> dict[str, object]:
    return {
        "agent": request.agent,
        "instructions": request.brief.instructions,
        "tools": request.brief.tools,
        "output": request.brief.output,
        "require_tool": request.require_tool,
        "messages": request.messages,
    }


def _print_request(request: Request) -> None:
    prompt = request.brief
    _print_part(f"instructions of {request.agent}", prompt.instructions)
    for tool in prompt.tools:
        _print_part(f"tool {tool.name}", f"{tool.description}\n{to_text(tool.parameters)}")
    if prompt.output:
        _print_part("output schema", to_text(prompt.output))
    for message in request.messages:
        calls = [f"calls {call.name} {call.arguments}" for call in message.tool_calls]
        parts = filter(None, [message.content, *map(repr, message.attachments), *calls])
        _print_part(f"result of {message.name}" if message.role == "tool" else message.role, "\n".join(parts))
    if request.require_tool:
        _print_part("a tool call is required", "")


def _print_part(title: str, text: str) -> None:
    print(styled(f"[{one_line(title)}]", BOLD, has_colour(sys.stdout)))
    if text:
        print("  " + printable(text).replace("\n", "\n  "))


def _model_of(threads: Threads, thread: str, seq: int, team: AnyTeam | None) -> Model:
    """Return the model that made a call. Its settings are not in the journal, so only its team has them."""
    event = block_on(threads.events(thread, seq - 1))[0]
    name = str(getattr(event, "model", ""))
    if ":" not in name:
        raise UsageError(f"The model {name!r} is not a provider's, so it has no request body to show.")
    if team is None:
        note(f"This is the body for {name} with default settings. --team TEAM adds the team's own.")
        return Model(name)
    own = getattr(team.members.get(event.agent), "model", None) or team.compiled.settings.model
    if isinstance(own, Model) and own.name == name:
        return own
    if own != name:
        note(f"The team does not declare {name} for {event.agent}, so this body has default settings.")
    return Model(name)
