"""What many tests ask of a run."""

from collections import Counter

from tasuki import Approve


def text_of(request):
    return "\n".join(message.content for message in request.messages)


def seen(model, agent, index=-1):
    """All the text that an agent was shown on one call."""
    return text_of(model.shown(agent, index))


def results_shown(model, agent, index=-1):
    return [m.content for m in model.shown(agent, index).messages if m.role == "tool"]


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
