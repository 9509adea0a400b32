"""A coordinator, a researcher and a writer, with every node and edge wired by hand.

tasuki run examples/hand_wired.py "Write a help page on HTTP status 429."
"""

from dataclasses import dataclass, field
from http import HTTPStatus

from tasuki import END, Agent, Context, Graph, Handoff, ToolNode


@dataclass
class Site:
    pages: dict[str, str] = field(default_factory=dict)


def list_pages(ctx: Context[None, Site]) -> list[str]:
    """List the titles of the help pages that exist."""
    return list(ctx.state.pages)


def look_up(status: HTTPStatus) -> str:
    """Say what an HTTP status code means."""
    return f"{status.value} {status.phrase}: {status.description}"


def save_page(title: str, text: str, ctx: Context[None, Site]) -> str:
    """Add a page to the help site."""
    ctx.state.pages[title] = text
    return f"Saved {title!r}, {len(text.split())} words."


to_researcher = Handoff("researcher", description="Facts are needed.")
to_writer = Handoff("writer", description="The facts are in, and the page must be written.")
to_coordinator = Handoff("coordinator", description="Your part is done.")


def after_reply(ctx: Context) -> str:
    return "calls" if ctx.messages[-1].tool_calls else "answer"


coordinator = Agent("coordinator", "Get missing help pages written, then report.", tool_node="site tools")
researcher = Agent("researcher", "Look up the facts, then pass them on.", tool_node="research tools")
writer = Agent("writer", "Write a short page and save it, then hand back.", tool_node="writing tools")

graph = Graph(Site)
graph.add_node(coordinator).add_node("site tools", ToolNode([list_pages, to_researcher, to_writer]))
graph.add_node(researcher).add_node("research tools", ToolNode([look_up, to_writer, to_coordinator]))
graph.add_node(writer).add_node("writing tools", ToolNode([save_page, to_coordinator]))

# No edge leaves a tool node: a transfer jumps to its target, and a result returns to its agent.
graph.add_conditional_edges("coordinator", after_reply, {"calls": "site tools", "answer": END})
graph.add_conditional_edges("researcher", after_reply, {"calls": "research tools", "answer": END})
graph.add_conditional_edges("writer", after_reply, {"calls": "writing tools", "answer": END})

team = graph.set_entry_point("coordinator").compile()
