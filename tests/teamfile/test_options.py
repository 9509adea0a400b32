"""Every option of the library has a place in a team file, and does there what it does in Python."""

import dataclasses
import inspect

import pytest

from tasuki import (
    Agent,
    Answer,
    Approve,
    Deadline,
    Expose,
    Guardrail,
    Handoff,
    Human,
    Limits,
    Reject,
    Router,
    Window,
    load_team,
)
from tasuki.checks import check
from tasuki.delegation import DelegationOptions
from tasuki.models.settings import ModelSettings
from tasuki.options import TeamOptions
from tasuki.teamfile import read, spec
from tasuki.testing import ScriptedModel, call, transfer
from tasuki.tools.base import ToolOptions

SHOP = '''
notices = []

def refund(order: str) -> str:
    """Refund an order."""
    return f"Refunded {order}."

def log_handoff(ctx, payload):
    pass

def tell(notice):
    notices.append(notice.kind)
'''


@pytest.fixture(autouse=True)
def shop(write):
    write(SHOP, "shop.py")


def options_of(owner):
    if hasattr(owner, "__optional_keys__"):
        return set(owner.__optional_keys__)
    if owner is Limits:
        return {field.name for field in dataclasses.fields(owner)}
    return set(inspect.signature(owner).parameters)


@pytest.mark.parametrize(
    ("owner", "section", "only_in_python"),
    [
        (Agent, spec.AgentSpec, {"name"}),
        (Human, spec.PersonSpec, {"name"}),
        (Handoff, spec.HandoffSpec, set()),
        (ToolOptions, spec.ToolSpec, {"schema"}),
        (DelegationOptions, spec.DelegateSpec, set()),
        (TeamOptions, spec.TeamSpec, {"observers", "tools"}),
        (ModelSettings, spec.ModelSpec, {"credentials"}),
        (Limits, spec.LimitsSpec, set()),
        (Window, spec.WindowSpec, set()),
        (Guardrail, spec.GuardrailSpec, set()),
        (Router, spec.RouterSpec, set()),
        (Expose, spec.ExposeSpec, set()),
    ],
)
def test_no_option_is_missing_from_the_format(owner, section, only_in_python):
    assert options_of(owner) - section.model_fields.keys() == only_in_python


async def test_a_background_approval_with_a_deadline_and_a_notice(write):
    path = write("""
        modules: shop
        on_busy: steer
        notify: tell
        limits: {jobs: 2, concurrency: 3}
        agents:
          desk:
            instructions: Use the list_background_jobs tool when asked.
            parallel_calls: false
            tools: {use: refund, background: true, approval: true, deadline: 4h}
    """)
    team = load_team(path, model=ScriptedModel([call("refund", order="A"), "Soon.", "Done."]))
    first = await team.run("Refund A.", thread="t")
    [pending] = first.pending
    assert (first.output, round(pending.deadline - first.events[0].time, -2)) == ("Soon.", 4 * 3600)
    await team.resume("t", {pending.id: Approve()})
    assert (await team.threads.wait("t")).output == "Done."
    assert team.notify.__globals__["notices"] == ["paused", "answered"]
    assert (team.on_busy, team.limits.jobs, team.limits.concurrency) == ("steer", 2, 3)
    assert team.members["desk"].parallel_calls is False
    assert check(path) == []


def test_deadlines_hooks_and_summaries(write):
    path = write("""
        modules: shop
        entry: desk
        models: {small: {name: "openai:gpt-5.5", temperature: 0}}
        agents:
          desk:
            window: {messages: 9, summary_model: small, summary_prompt: Be brief.}
            delegates: {to: scout, background: true, approval: true, deadline: {after: 90, then: approve}}
            handoffs:
              - to: ops
                approval: true
                deadline: {after: 1.5m, reason: Too slow.}
                on_handoff: {use: log_handoff, idempotent: true}
              - pay
          scout: {description: Looks.}
        people:
          ops: {deadline: {after: 2d, then: desk}}
        nodes:
          pay:
            function: refund
            approval: true
            idempotent: true
            deadline: {after: 5, then: answer, value: {ok: false}}
    """)
    members = load_team(path).members
    desk = members["desk"]
    assert (desk.window.summary_model.name, desk.window.summary_prompt) == ("openai:gpt-5.5", "Be brief.")
    assert (desk.tools[0].background, desk.tools[0].deadline) == (True, Deadline(90, Approve()))
    assert desk.handoffs[0].deadline == Deadline(90, Reject("Too slow."))
    assert desk.handoffs[0].on_handoff.idempotent
    assert members["ops"].deadline == Deadline(2 * 86400, "desk")
    assert (members["pay"].deadline, members["pay"].idempotent) == (Deadline(5, Answer({"ok": False})), True)
    assert read(path).data["agents"]["desk"]["handoffs"][0]["on_handoff"]["idempotent"]


async def test_redact_masks_what_the_target_sees(write):
    path = write(r"""
        modules: shop
        entry: triage
        agents:
          triage:
            handoffs:
              to: billing
              context: {redact: '\d{16}', replacement: CARD}
              on_handoff: {use: log_handoff, idempotent: true}
          billing: {description: Bills.}
    """)
    model = ScriptedModel([transfer("billing"), "Done."])
    await load_team(path, model=model).run("It is 4111111111111111.")
    assert model.requests[-1].messages[0].content == "It is CARD."


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ("tools: {use: refund, deadline: 5m}", "no approval to wait for"),
        ("tools: {use: refund, approval: true, deadline: soon}", "such as 90s"),
        ("tools: {use: refund, approval: true, deadline: 0}", "greater than 0"),
        (
            "tools: {use: refund, approval: true, deadline: {after: 5, then: answer}}",
            "needs the call's result",
        ),
        ("tools: {use: refund, approval: true, deadline: {after: 5, value: 1}}", "goes with 'then: answer'"),
        ("handoffs: {to: b, context: {redact: '('}}", "regular expression"),
        ("handoffs: {to: b, context: {redcat: x}}", "'redact'"),
        ("handoffs: {to: b, context: [full]}", "must be full, summary"),
        ("handoffs: {to: b, on_handoff: {use: log_handof}}", "'log_handoff'"),
        ("handoffs: {to: b, on_handoff: [log_handoff]}", "must be a function's name"),
        ("window: {summary_model: smal}", "neither 'provider:name'"),
    ],
)
def test_check_names_the_line_of_a_mistake(write, written, problem):
    [finding] = check(write(f"modules: shop\nentry: a\nagents:\n  b: {{}}\n  a:\n    {written}"))
    assert (finding.code, finding.line) == ("invalid", 6)
    assert problem in finding.message


def test_check_finds_an_unknown_agent_in_a_hold_and_a_limit_that_stops_every_job(write):
    [finding] = check(write("entry: a\nagents: {a: {}}\npeople: {ops: {deadline: {after: 5, then: b}}}"))
    assert "'b' is not in the team" in finding.message
    [finding] = check(
        write("modules: shop\nlimits: {jobs: 0}\nagents: {a: {tools: {use: refund, background: true}}}")
    )
    assert finding.code == "no-room-for-jobs"
