"""Results as Markdown tables."""

from collections.abc import Callable, Iterable, Sequence

from benchmarks.live.driver import TurnResult
from tasuki import Usage

Results = dict[str, list[TurnResult]]


def totals(results: Results) -> str:
    header = ("Turns right", "Unasked effects", "Model calls", "Tokens sent", "Not from the cache", "Seconds")
    rows = []
    for name, turns in results.items():
        usage = sum((turn.usage for turn in turns), Usage())
        right = sum(turn.right for turn in turns)
        counts = (
            sum(turn.unasked for turn in turns),
            usage.requests,
            usage.input_tokens,
            usage.input_tokens - usage.cached_tokens,
            round(sum(turn.seconds for turn in turns)),
        )
        rows.append(
            [name, f"{right} of {len(turns)} ({right / len(turns):.0%})", *(f"{n:,}" for n in counts)]
        )
    return _table(header, rows)


def breakdown(results: Results, group_of: Callable[[TurnResult], str]) -> str:
    """Tabulate the turns right in each group."""
    groups = list(dict.fromkeys(group_of(turn) for turns in results.values() for turn in turns))
    rows = []
    for name, turns in results.items():
        verdicts = [[turn.right for turn in turns if group_of(turn) == group] for group in groups]
        rows.append([name, *(f"{sum(found)}/{len(found)}" for found in verdicts)])
    return _table(groups, rows)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [["Set-up", *header], ["---", *["--:"] * len(header)], *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
