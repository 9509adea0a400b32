"""What many tests ask of a run."""

from collections import Counter

from tasuki import Agent, Approve, Team, Tool
from tasuki.testing import ScriptedModel, call


def text_of(request):
    return "\n".join(message.content for message in request.messages)


def seen(model, agent, index=-1):
    """All the text that an agent was shown on one call."""
    return text_of(model.shown(agent, index))


def results_shown(model, agent, index=-1):
    return [m.content for m in model.shown(agent, index).messages if m.role == "tool"]


async def result_message(function, /, **arguments):
    """The message that a model gets for one call of a tool."""
    made = function if isinstance(function, Tool) else Tool(function)
    with ScriptedModel([call(made.name, **arguments), "ok"]) as model:
        await Team(Agent("a", tools=[made]), model=model).run("go")
    return model.shown("a").messages[-1]


async def result_of(function, /, **arguments):
    return (await result_message(function, **arguments)).content


def of_type(events, kind):
    return [event for event in events if event.type == kind]


def assert_every_call_has_one_result(events):
    replies = [e for e in events if e.type in ("model_replied", "routed")]
    calls = Counter(call.id for reply in replies for call in reply.message.tool_calls)
    results = Counter(event.call_id for event in of_type(events, "tool_finished"))
    assert set(calls.values()) <= {1}
    assert set(results.values()) <= {1}
    assert calls.keys() <= results.keys()


async def approve_all(team, result, **options):
    while result.status == "paused":
        result = await team.resume(result.thread, {p.id: Approve() for p in result.pending}, **options)
    return result
