"""Three levels: an architect asks a foreman, who asks the trades. Each level sees only its own task.

tasuki run examples/hierarchy.py "What do I need to paint and tile a room of 4 m by 3 m, 2.5 m high?"
"""

from math import ceil

from tasuki import Agent, Team


def count_tins(length: float, width: float, height: float) -> int:
    """Count the tins of paint for two coats on a room's walls, in metres. A tin covers 25 square metres."""
    walls = 2 * (length + width) * height
    return ceil(2 * walls / 25)


def count_tiles(length: float, width: float) -> int:
    """Count the half-metre tiles for a floor, in metres."""
    return ceil(length / 0.5) * ceil(width / 0.5)


painter = Agent("painter", "Estimate the paint for a room.", tools=[count_tins])
tiler = Agent("tiler", "Estimate the tiles for a floor.", tools=[count_tiles])
foreman = Agent(
    "foreman", "List a job's materials, by asking each trade.", tools=[painter.as_tool(), tiler.as_tool()]
)
architect = Agent(
    "architect", "Advise the client. Ask the foreman for quantities.", tools=[foreman.as_tool()]
)

team = Team(architect)
