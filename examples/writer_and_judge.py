"""A writer and a judge in a loop, which ends when the judge is content or after three rounds.

tasuki run examples/writer_and_judge.py "A slogan for a night train."
"""

from dataclasses import dataclass, field

from pydantic import BaseModel

from tasuki import END, START, Agent, Command, Context, Graph

ROUNDS = 3


class Verdict(BaseModel):
    good_enough: bool
    advice: str


@dataclass
class Desk:
    drafts: list[str] = field(default_factory=list)


def keep_draft(ctx: Context[None, Desk]) -> None:
    ctx.state.drafts.append(ctx.input)


def decide(ctx: Context[None, Desk]) -> Command | None:
    if ctx.input.good_enough or len(ctx.state.drafts) == ROUNDS:
        # State outlives the run, so clear the desk for the thread's next message.
        return Command(goto=END, result=ctx.state.drafts[-1], update={"drafts": []})
    return None  # follow the edge back to the writer


graph = Graph(Desk)
graph.add_node(Agent("writer", "Reply with one slogan and nothing else. Follow any advice from the judge."))
graph.add_node(keep_draft)
graph.add_node(Agent("judge", "Judge the latest slogan. It must be short and vivid.", output=Verdict))
graph.add_node(decide)

graph.add_edge(START, "writer").add_edge("writer", "keep_draft").add_edge("keep_draft", "judge")
graph.add_edge("judge", "decide").add_edge("decide", "writer")

team = graph.compile()
