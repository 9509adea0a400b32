def test_a_trace_is_a_tree_with_figures(tasuki):
    tasuki("chat", "team.py", "-t", "t", input="refund\ny\nsay hello\n")
    rows = tasuki("trace", "t").stdout.splitlines()[1:]
    assert [row[36:] for row in rows] == [
        "run [done] refund",
        "├ triage",
        "│ └ model scripted: calls transfer_to_billing",
        "└ billing",
        "  ├ model scripted: calls refund",
        '  ├ approval [approved]: refund {"order":"A1","cents":450}',
        '  ├ refund(order="A1", cents=450) → Refunded 450.',
        "  └ model scripted: Result: Refunded 450.",
        "run [done] say hello",
        "└ triage",
        "  └ model scripted: hello",
    ]
    assert rows[-1].split()[3:5] == ["120", "$0.0020"]
    [last] = tasuki.json("trace", "t", "--last", "1")
    assert (last["input"], last["usage"]["input_tokens"]) == ("say hello", 100)


def test_the_request_of_a_step(tasuki):
    tasuki("run", "team.py", "outage", "-t", "t")
    step = str(tasuki.json("trace", "t")[0]["children"][1]["children"][0]["seq"])
    assert tasuki("trace", "t", "-r", step).stdout.startswith("[instructions of tech]\n  Outages.\n")
    assert tasuki.json("trace", "t", "-r", step)["messages"][0] == {"role": "user", "content": "outage"}
    assert "not an agent's call" in tasuki("trace", "t", "-r", "1", code=2).stderr
    assert "no request body" in tasuki("trace", "t", "-r", step, "--wire", code=2).stderr
