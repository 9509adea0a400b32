"""Rate any number of reviews at once with `Send`, then add the ratings up in code.

tasuki run examples/map_reduce.py "Lovely crust | Cold, and an hour late | Fine for the price"
"""

from statistics import mean

from pydantic import BaseModel, Field

from tasuki import START, Agent, Context, Graph, Send


class Rating(BaseModel):
    stars: int = Field(ge=1, le=5)
    topic: str


def each_review(ctx: Context) -> list[Send]:
    return [Send("rater", review.strip()) for review in ctx.input.split("|")]


def tally(ctx: Context) -> str:
    ratings: list[Rating] = ctx.input  # one for each review, in the order sent
    worst = min(ratings, key=lambda rating: rating.stars)
    return f"{mean(r.stars for r in ratings):.1f} stars from {len(ratings)}. Work on: {worst.topic}."


graph = Graph()
graph.add_node(Agent("rater", "Rate the one review that you are given, and name its topic.", output=Rating))
graph.add_node(tally)
graph.add_conditional_edges(START, each_review, ["rater"])
graph.add_edge("rater", "tally")

team = graph.compile()
