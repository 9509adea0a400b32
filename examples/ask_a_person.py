"""A library's desk. Waiving a large fine needs approval, and a complaint goes to a person.

tasuki run examples/ask_a_person.py "I was ill. Please waive my fine on Middlemarch, then get me a person."
"""

from dataclasses import dataclass, field

from tasuki import Agent, Context, Human, Team, ToolError, tool


@dataclass
class Account:
    fines: dict[str, int] = field(default_factory=lambda: {"Middlemarch": 18, "Kokoro": 2})


def list_fines(ctx: Context[None, Account]) -> dict[str, int]:
    """List the reader's fines in dollars, by book."""
    return ctx.state.fines


def is_large(ctx: Context[None, Account], arguments: dict[str, str]) -> bool:
    return ctx.state.fines.get(arguments["book"], 0) > 5


@tool(approval=is_large)  # the run pauses until `team.resume` brings a decision
def waive_fine(book: str, ctx: Context[None, Account]) -> str:
    """Cancel the fine on a book."""
    if book not in ctx.state.fines:
        raise ToolError(f"There is no fine on {book}.")
    return f"Waived ${ctx.state.fines.pop(book)} on {book}."


# While the librarian holds the thread, no model is called. They write with `team.post`,
# and hand it back with `team.transfer`.
librarian = Human("librarian", description="The reader has a complaint, or asks for a person.")
desk = Agent("desk", "Help readers with their fines.", tools=[list_fines, waive_fine], handoffs=[librarian])

team = Team(desk, state=Account)
