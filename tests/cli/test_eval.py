import json

import pexpect
import pytest

CASES = (
    "message,agent,tools\noutage,tech,none\nrefund,billing,refund\nmy bill,billing,invoice\nno signal,tech,\n"
)


@pytest.fixture(autouse=True)
def cases(tasuki):
    (tasuki.folder / "cases.csv").write_text(CASES)


def test_it_reports_and_leaves_no_trace(tasuki):
    shown = tasuki("eval", "team.py:stored", "cases.csv", "--html", "report.html").stdout
    assert "Accuracy     75.0% (3 of 4; 95% interval 30.1% to 95.4%)" in shown
    rows = [line.split() for line in shown.splitlines()]
    assert ["tech", "1", "1"] in rows
    assert ["1", "agent", "tech", "billing", "no", "signal"] in rows
    left = {file.name for file in tasuki.folder.iterdir()} - {"__pycache__"}
    assert left == {"team.py", "cases.csv", "report.html"}


def test_real_tools_run_when_asked_but_approvals_still_hold(tasuki):
    assert tasuki.json("eval", "team.py", "cases.csv", "--real-tools")["accuracy"] == 0.75
    assert tasuki.ledger == ["invoice A1", "invoice A1"]


def test_the_threshold_fails_ci(tasuki):
    tasuki("eval", "team.py", "cases.csv", "--min-accuracy", "75%")
    assert (
        "under the minimum" in tasuki("eval", "team.py", "cases.csv", "--min-accuracy", ".76", code=1).stderr
    )


def test_a_run_is_compared_with_a_saved_one(tasuki):
    tasuki("eval", "team.py", "cases.csv", "--save", "before.json")
    team = tasuki.folder / "team.py"
    team.write_text(team.read_text().replace('"outage" in text', '"blackout" in text'))
    against = ("eval", "team.py", "cases.csv", "--baseline", "before.json")
    assert (
        "75.0% → 50.0% on 4 shared cases: 0 fixed, 1 broken" in tasuki(*against, "--max-drop", "25%").stdout
    )
    comparison = json.loads(tasuki(*against, "--max-drop", "0", "--json", code=1).stdout)["comparison"]
    assert [outcome["case"]["message"] for outcome in comparison["broken"]] == ["outage"]


def test_it_fails_if_every_run_raises(tasuki):
    (tasuki.folder / "down.csv").write_text("message,agent\nfail,tech\n")
    assert "the provider is down" in tasuki("eval", "team.py", "down.csv", code=1).stderr


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--min-accuracy 90", "as in 90%"),
        ("--max-drop 0", "--baseline"),
        ("--save cases.csv", "would be overwritten"),
        ("--save team.py", "would be overwritten"),
        ("--baseline old.json --html old.json", "would be overwritten"),
        ("--html gone/report.html", "a folder that exists"),
        ("--baseline cases.csv", "not a saved evaluation"),
    ],
)
def test_bad_options_are_refused_before_any_run(tasuki, options, cause):
    assert cause in tasuki("eval", "team.py", "cases.csv", "--real-tools", *options.split(), code=2).stderr
    assert tasuki.ledger == []


def test_a_terminal_gets_a_progress_bar(tasuki):
    with tasuki.in_terminal("eval", "team.py", "cases.csv") as terminal:
        terminal.expect_exact("4/4")
        terminal.expect(pexpect.EOF)
    assert "Confusion matrix" in terminal.before


def test_swapped_arguments_are_blamed_on_the_team(tasuki):
    assert "or a .yaml team file" in tasuki("eval", "cases.csv", "team.py", code=2).stderr
