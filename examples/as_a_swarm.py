"""The team of hand_wired.py again. `swarm` lets each agent hand off to any other, and does the wiring.

tasuki run examples/as_a_swarm.py "Write a help page on HTTP status 429."
"""

from hand_wired import Site, list_pages, look_up, save_page

from tasuki import Agent, swarm

team = swarm(
    Agent("coordinator", "Get missing help pages written, then report.", tools=[list_pages]),
    Agent("researcher", "Look up the facts, then pass them on.", tools=[look_up]),
    Agent("writer", "Write a short page and save it, then hand back.", tools=[save_page]),
    state=Site,
)
