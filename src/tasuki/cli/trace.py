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
from tasuki.cli.transcript import call_text
from tasuki.completion import Request
from tasuki.spans import Span, spans_of
from tasuki.tracing.formatting import dollars, duration, spending
from tasuki.usage import Usage

_ROW = "{:>6} {:>9} {:>7} {:>9}  "
_STYLES = {"run": BOLD, "agent": CYAN, "wait": YELLOW}
_FAILURES = ("error", "failed", "invalid", "blocked", "unknown")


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
        mended = shlex.join([context.args[0], "--team", thread])
        raise UsageError(f"Name the team with an option: tasuki trace {mended}")
    if wire and request is None:
        raise UsageError("--wire needs the model call to show: --request EVENT.")
    with stdout_reserved():
        owner = import_team(team) if team else None
    with open_threads(store, owner) as threads:
        if request is None:
            spans = spans_of(block_on(threads.events(thread)))
            starts = [place for place, span in enumerate(spans) if span.kind == "run"]
            spans = spans[starts[-last] :] if last and last < len(starts) else spans
            return print_json(spans) if as_json else _print_tree(spans)
        sent = block_on(threads.request(thread, request))
        if wire:
            return print_json(_model_of(threads, thread, request, owner).preview(sent), indent=2)
        return _print_request(sent, as_json)


def _print_tree(spans: list[Span]) -> None:
    colour = has_colour(sys.stdout)
    width = width_of(sys.stdout)
    print(styled(_ROW.format("EVENT", "TIME", "TOKENS", "COST").rstrip(), BOLD, colour))
    for top in spans:
        for branches, span in _rows(top, "", ""):
            usage = span.usage
            cost = "?" if usage.cost is None else dollars(usage.cost) if usage.cost else ""
            tokens = f"{usage.total_tokens:,}" if usage.total_tokens else ""
            lead = _ROW.format(span.seq, duration(span.seconds), tokens, cost) + branches
            label = one_line(_label(span), max(width - len(lead), 30))
            style = RED if span.status in _FAILURES else _STYLES.get(span.kind, "")
            print(lead + styled(label, style, colour and bool(style)))
    sys.stdout.flush()
    total = sum((span.usage for span in spans), Usage())
    note(" · ".join([*spending(total), "--request EVENT shows what a model was sent"]))


def _rows(span: Span, branch: str, trunk: str) -> Iterator[tuple[str, Span]]:
    yield branch, span
    for place, child in enumerate(span.children, 1):
        is_last = place == len(span.children)
        yield from _rows(child, trunk + ("└ " if is_last else "├ "), trunk + ("  " if is_last else "│ "))


def _label(span: Span) -> str:
    status = "" if span.status == "ok" else f" [{span.status}]"
    output = to_text(span.output) if span.output else ""
    match span.kind:
        case "run":
            return f"run{status} {span.input}" + (f" ({output})" if span.status == "failed" else "")
        case "agent":
            how = f" ({span.input})" if span.input in ("code", "forced", "delegate", "team") else ""
            return f"{span.name}{how}{status} {output}"
        case "fan_out":
            return f"fan-out to {', '.join(dict.fromkeys(span.input))}"
        case "model":
            return f"model {span.name}{status}" + (f": {output}" if output else "")
        case "router":
            return f"router chose {output}, {span.input:.0%} sure"
        case "tool":
            call = span.name if span.input is None else call_text(span.name, span.input)
            return f"{one_line(call, 120)}{status}" + (f" → {output}" if output else "")
        case "wait":
            return f"{span.name}{status}{f' by {output}' if output else ''}: {span.input}"
    return f"{span.name}: {output}"


def _print_request(request: Request, as_json: bool) -> None:
    brief = request.brief
    if as_json:
        fields: dict[str, object] = {
            "agent": request.agent,
            "instructions": brief.instructions,
            "tools": brief.tools,
        }
        fields |= {"output": brief.output, "require_tool": request.require_tool, "messages": request.messages}
        return print_json(fields)
    _print_part(f"instructions of {request.agent}", brief.instructions)
    for tool in brief.tools:
        _print_part(f"tool {tool.name}", f"{tool.description}\n{to_text(tool.parameters)}")
    if brief.output:
        _print_part("output schema", to_text(brief.output))
    for message in request.messages:
        calls = [f"calls {call.name} {call.arguments}" for call in message.tool_calls]
        parts = filter(None, [message.content, *map(repr, message.attachments), *calls])
        _print_part(f"result of {message.name}" if message.role == "tool" else message.role, "\n".join(parts))
    return _print_part("a tool call is required", "") if request.require_tool else None


def _print_part(title: str, text: str) -> None:
    print(styled(f"[{one_line(title)}]", BOLD, has_colour(sys.stdout)))
    if text:
        print("  " + printable(text).replace("\n", "\n  "))


def _model_of(threads: Threads, thread: str, seq: int, team: AnyTeam | None) -> Model:
    """The model that made a call. Its settings are not in the journal, so only its team knows them."""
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
