"""`tasuki router`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tasuki import UsageError
from tasuki._utils.blocking import block_on
from tasuki.cli.loading import StoreOption, TeamArgument, import_team, open_threads, where_looked
from tasuki.cli.options import JsonOption
from tasuki.cli.terminal import note, one_line, print_columns, print_json, print_text, stdout_reserved
from tasuki.tracing.formatting import counted, dollars

if TYPE_CHECKING:
    from tasuki.evals.router_report import AgentReport, RouterReport

_SUSPECTS_SHOWN = 20


def router(team: TeamArgument, store: StoreOption = None, as_json: JsonOption = False) -> None:
    """Report what the router decided, how often its checks passed, and what it saved."""
    from tasuki.evals.router_report import report_routers

    with stdout_reserved():
        loaded = import_team(team)
    if not loaded.routing():
        raise UsageError(f"{team} has no router. Add router=True to the team, or to an agent with handoffs.")
    with open_threads(store, loaded) as threads:
        report = block_on(report_routers(loaded, threads.store))
    if as_json:
        print_json(report)
        return
    if report.agents:
        _print_agents(report)
    else:
        why = where_looked(store, is_team_named=True)
        note(f"No message in a stored thread has met the router. {why}".strip())
    if report.suspects:
        _print_suspects(report)


def _print_agents(report: RouterReport) -> None:
    header = ("AGENT", "MESSAGES", "DECIDED", "CHECKED", "AGREED", "SAVED", "SENT MOST TO")
    print_columns(header, [_row(agent) for agent in report.agents], right=range(1, 6))
    print_text("")
    print_text(f"Measured precision: {report.precision or 'no decision has been checked yet'}")
    saved = counted(report.calls_saved, "model call")
    print_text(f"Saved: {saved}, {_money(report.cost_saved)}" if report.calls_saved else f"Saved: {saved}")


def _row(agent: AgentReport) -> tuple[str, ...]:
    busiest = list(agent.targets.items())[:3]
    return (
        agent.agent,
        f"{agent.messages:,}",
        f"{agent.decided:,} ({agent.decided / agent.messages:.0%})",
        f"{agent.checked:,}",
        f"{agent.agreed:,}",
        _money(agent.cost_saved) if agent.decided else "",
        ", ".join(f"{target} {count:,}" for target, count in busiest),
    )


def _money(cost: float | None) -> str:
    return f"about {dollars(cost)}" if cost else dollars(cost)


def _print_suspects(report: RouterReport) -> None:
    shown = report.suspects[:_SUSPECTS_SHOWN]
    print_text(f"\n{counted(len(report.suspects), 'example')} may be mislabelled:")
    print_columns(
        ("LABELLED", "LIKELIER", "MESSAGE"), [(s.agent, s.likelier, one_line(s.message)) for s in shown]
    )
    if len(shown) < len(report.suspects):
        note("--json lists them all.")
