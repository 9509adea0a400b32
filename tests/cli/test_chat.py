import pexpect


def test_a_pipe_gives_messages_and_decisions(tasuki):
    done = tasuki("chat", "team.py", input="refund\ny\n\nrefund\nno, too much\nconfirm\n3\n/new\ncount")
    assert "Their reason: too much" in done.stdout
    assert "← confirm: 3" in done.stdout
    assert done.stdout.endswith("you> count\ntriage: I see 1 messages.\n")
    assert tasuki.ledger == ["refund A1 450"]


def test_a_piped_message_is_never_taken_for_an_approval(tasuki):
    assert (
        "decides nothing" in tasuki("chat", "team.py", input="refund\nyes and my card?\ny\n", code=2).stderr
    )
    assert tasuki.ledger == []


def test_a_chat_that_was_left_waiting_asks_again(tasuki):
    assert "tasuki resume" in tasuki("chat", "team.py", "-t", "t", input="refund\n", code=3).stderr
    tasuki("chat", "team.py", "-t", "t", input='e {"cents": 1}\n')
    assert tasuki.ledger == ["refund A1 1"]


def test_at_a_terminal_the_chat_outlives_cancels_failures_and_typos(tasuki):
    with tasuki.in_terminal("chat", "team.py") as terminal:

        def type_in(prompt, text):
            terminal.expect_exact(prompt)
            terminal.sendline(text)

        type_in("you>", "wait")
        tasuki.until_tool_waits()
        terminal.sendintr()
        terminal.expect_exact("Cancelled.")
        type_in("you>", "fail")
        terminal.expect_exact("the provider is down")
        type_in("you>", "confirm")
        type_in("answer>", "several")
        terminal.expect_exact("does not fit")
        type_in("answer>", "2")
        terminal.expect_exact("billing: Result")
        type_in("you>", "refund")
        type_in("approve?", "maybe")
        terminal.expect_exact("decides nothing")
        type_in("approve?", "y")
        terminal.expect_exact("Result: Refunded 450.")
        terminal.expect_exact("you>")
        terminal.sendeof()
        terminal.expect(pexpect.EOF)
    assert (terminal.exitstatus, tasuki.ledger) == (0, ["wait", "refund A1 450"])
