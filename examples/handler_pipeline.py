"""Read, convert, report. An `after_tool` hook moves control on as soon as each stage's tool succeeds.

tasuki run examples/handler_pipeline.py "This week's noon readings: 68F, 77F, 59F and 86F."
"""

import re
from statistics import mean

from tasuki import END, Agent, Command, Team, ToolOutput


def find_readings(text: str) -> list[float]:
    """Find the Fahrenheit readings in a text."""
    return [float(number) for number in re.findall(r"(-?\d+(?:\.\d+)?) ?°?F", text)]


def to_celsius(readings: list[float]) -> list[float]:
    """Convert Fahrenheit readings."""
    return [round((reading - 32) / 1.8, 1) for reading in readings]


def summarise(readings: list[float]) -> str:
    """Report on Celsius readings."""
    return f"Low {min(readings):g} °C, mean {mean(readings):g} °C, high {max(readings):g} °C."


def next_stage(done: ToolOutput) -> Command:
    match done.tool, done.output:
        case "find_readings", []:
            return Command(goto=END, result="There are no readings in that.")
        case "find_readings", _:
            return Command(goto="converter")
        case "to_celsius", _:
            return Command(goto="reporter")
    return Command(goto=END, result=done.output)  # the report is the answer, with no more model calls


team = Team(
    Agent("reader", "Find the readings in the message.", tools=[find_readings], after_tool=next_stage),
    Agent("converter", "Convert the readings.", tools=[to_celsius], after_tool=next_stage),
    Agent("reporter", "Report on the converted readings.", tools=[summarise], after_tool=next_stage),
    sticky=False,  # each new message starts at the reader
)
