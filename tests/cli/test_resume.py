import re
import shlex

import pexpect


def suggested(stopped):
    return shlex.split(stopped.stderr.rpartition("tasuki ")[2])


def pause(tasuki, message):
    return re.findall(r"call_[^\s=]+", tasuki("run", "team.py", message, "-t", "t", code=3).stderr)


def test_the_printed_command_resumes_once(tasuki):
    paused = tasuki("run", "team.py", "refund", "-t", "Ann's thread", "--store", "my threads.db", code=3)
    assert 'refund(order="A1", cents=450)' in paused.stderr
    assert tasuki.ledger == []
    for _ in range(2):
        assert tasuki(*suggested(paused)).stdout.endswith("billing: Result: Refunded 450.\n")
    assert tasuki.ledger == ["refund A1 450"]


def test_the_printed_command_works_for_an_id_like_an_option(tasuki):
    tasuki(*suggested(tasuki("run", "team.py", "refund", "--thread=-x", code=3)))
    assert tasuki.ledger == ["refund A1 450"]


def test_one_call_is_edited_and_the_rest_refused(tasuki):
    first, _ = pause(tasuki, "two refunds")
    edit = f'{first}={{"cents": 5}}'
    done = tasuki(
        "resume", "team.py", "t", "--edit", edit, "--reject", "all", "--reason", "twice", "--by", "Kim"
    )
    assert "Kim rejected this call, so it did not run. Their reason: twice" in done.stdout
    assert tasuki.ledger == ["refund A1 5"]


def test_nothing_runs_without_a_clear_decision(tasuki):
    [pending] = pause(tasuki, "refund")
    assert pending in tasuki("resume", "team.py", "t", input="y\n", code=3).stderr
    tasuki("resume", "team.py", "t", "--approve", pending, "--reject", pending, code=2)
    tasuki("resume", "team.py", "t", "--approve", "call_1", code=2)
    tasuki("resume", "team.py", "other", "--approve", "all", code=2)
    assert tasuki.ledger == []


def test_an_answer_must_fit_its_question(tasuki):
    [pending] = pause(tasuki, "confirm")
    assert "does not fit" in tasuki("resume", "team.py", "t", "--answer", f"{pending}=some", code=2).stderr
    assert "← confirm: 3" in tasuki("resume", "team.py", "t", "--answer", f"{pending}=3").stdout


def test_a_limit_is_raised(tasuki):
    stopped = tasuki("run", "team.py", "my bill", "--limit", "steps=2", code=4)
    assert suggested(stopped)[-2:] == ["--limit", "steps=4"]
    assert tasuki(*suggested(stopped)).stdout == "billing: Result: Paid.\n"
    assert tasuki.ledger == ["invoice A1"]


def test_approving_all_does_not_repeat_a_call_that_may_have_run(tasuki):
    process = tasuki.start("run", "team.py", "wait", "-t", "t")
    tasuki.until_tool_waits()
    process.kill()
    process.communicate()
    assert "not known whether" in tasuki("resume", "team.py", "t", code=3).stderr
    tasuki("resume", "team.py", "t", "--approve", "all", code=3)
    with tasuki.in_terminal("resume", "team.py", "t") as terminal:
        terminal.expect_exact("run again?")
        terminal.sendline("r It went through.")
        terminal.expect_exact("billing: Result:")
        terminal.expect(pexpect.EOF)
    assert (terminal.exitstatus, tasuki.ledger) == (0, ["wait"])


def test_a_call_that_was_cut_short_comes_with_each_way_on(tasuki):
    process = tasuki.start("run", "team.py", "wait", "-t", "t")
    tasuki.until_tool_waits()
    process.kill()
    process.communicate()
    advice = tasuki("resume", "team.py", "t", code=3).stderr
    assert "give its result as TEXT" in advice
    assert "--approve ID runs it again" in advice
