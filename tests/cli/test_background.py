"""Jobs, steering and late decisions at the command line."""

import json
import re

import pexpect


def pending_id(done):
    return re.search(r"--approve (\S+)", done.stderr)[1]


def test_run_waits_for_a_job_and_shows_its_follow_up(tasuki):
    with tasuki.start("run", "team.py:desk", "report") as process:
        assert "desk: On it.\n" in iter(process.stdout.readline, "")
        (tasuki.folder / "go").touch()
        assert process.stdout.read().splitlines() == [
            "· Job 1 (report) has finished.",
            "desk: Your job is over.",
        ]
    assert process.returncode == 0
    assert tasuki("run", "team.py:desk", "report", "--quiet").stdout == "Your job is over.\n"
    last = json.loads(tasuki("run", "team.py:desk", "report", "--json").stdout.splitlines()[-1])
    assert last["result"]["output"] == "Your job is over."


def test_a_job_that_was_left_is_reported_and_a_resume_takes_it_up(tasuki):
    assert (
        "Job 1 is running: report()" in tasuki("run", "team.py:desk", "report", "-t", "t", "--no-wait").stderr
    )
    assert "Job 1 has no process" in tasuki("threads", "wait", "t", code=3).stderr
    (tasuki.folder / "go").touch()
    assert tasuki("resume", "team.py:desk", "t").stdout.endswith("desk: Your job is over.\n")
    assert tasuki("threads", "wait", "t").stdout == "Your job is over.\n"


def test_an_approval_waits_across_messages_and_a_late_decision_says_why(tasuki):
    first = tasuki("run", "team.py:desk", "refund", "-t", "t", code=3)
    assert re.search(r"Waiting: job 1: desk needs approval .* \(its deadline is in", first.stderr)
    assert "You said hi." in tasuki("run", "team.py:desk", "hi", "-t", "t", code=3).stdout
    assert "Job 1 is paused" in tasuki("threads", "show", "t").stderr
    done = tasuki("resume", "team.py:desk", "t", "--approve", pending_id(first), "--by", "dana")
    assert done.stdout.splitlines() == ["· Job 1 (refund) has finished.", "desk: Your job is over."]
    late = tasuki("resume", "team.py:desk", "t", "--reject", pending_id(first), code=2)
    assert "already approved by dana" in late.stderr
    assert tasuki.ledger == ["refund A1 450"]
    assert re.search(
        r'job 1 refund\(order="A1".*\n.*approval \[approved by dana\]', tasuki("trace", "t").stdout
    )


def test_a_message_says_what_it_closed_and_that_call_can_no_longer_be_approved(tasuki):
    first = tasuki("run", "team.py", "refund", "-t", "t", code=3)
    second = tasuki("run", "team.py", "say hi", "-t", "t", "--quiet")
    assert 'This message closed refund(order="A1", cents=450), which was waiting.' in second.stderr
    late = tasuki("resume", "team.py", "t", "--approve", pending_id(first), code=2)
    assert "that call was closed" in late.stderr
    assert tasuki.ledger == []


def test_one_job_is_cancelled(tasuki):
    tasuki("run", "team.py:desk", "refund", "-t", "t", code=3)
    assert "no open job 2" in tasuki("threads", "cancel", "t", "--job", "2", code=2).stderr
    assert "Cancelled job 1" in tasuki("threads", "cancel", "t", "--job", "1").stderr


def test_a_pipe_talks_on_and_decides_later(tasuki):
    done = tasuki("chat", "team.py:desk", input="refund\nthanks\n/jobs\n/decide\ny\n")
    assert done.stdout.index("You said thanks.") < done.stdout.index("approve? y")
    assert done.stdout.count("You said thanks.") == done.stdout.count("Your job is over.") == 1
    assert tasuki.ledger == ["refund A1 450"]


def test_at_a_terminal_a_message_steers_and_news_from_another_process_appears(tasuki):
    with tasuki.in_terminal("chat", "team.py:desk", "-t", "t") as terminal:
        terminal.expect_exact("you>")
        terminal.sendline("refund")
        terminal.expect_exact("/decide settles")
        terminal.sendline("slow")
        tasuki.until_tool_waits()
        terminal.sendline("and quickly")
        while not tasuki.has_mail("t"):
            terminal.expect([pexpect.TIMEOUT], timeout=0.05)
        (tasuki.folder / "go").touch()
        terminal.expect_exact("You said and quickly.")
        terminal.expect_exact("you>")
        terminal.send("half a")
        tasuki("resume", "team.py:desk", "t", "--approve", "all")
        terminal.expect_exact("desk: Your job is over.")
        terminal.sendline(" line")
        terminal.expect_exact("You said half a line.")
        terminal.expect_exact("you>")
        terminal.sendeof()
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0
    assert "A message joined the run: and quickly" in tasuki("trace", "t").stdout
