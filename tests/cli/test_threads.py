def ids(tasuki, *options):
    return [thread["id"] for thread in tasuki.json("threads", *options)]


def test_looking_creates_nothing(tasuki):
    assert "No threads" in tasuki("threads").stderr
    assert "There is no thread 't'" in tasuki("trace", "t", code=2).stderr
    assert not (tasuki.folder / ".tasuki").exists()


def test_list_and_prune(tasuki):
    tasuki("run", "team.py", "say hello", "-t", "a", "--metadata", "tier=2")
    tasuki("run", "team.py", "refund", "-t", "b", code=3)
    assert tasuki("threads").stdout.splitlines()[1].split()[:3] == ["b", "paused", "billing"]
    assert ids(tasuki, "--status", "paused") == ["b"]
    assert ids(tasuki, "list", "--metadata", "tier=2") == ["a"]
    assert "There are more" in tasuki("threads", "-n", "1").stderr
    tasuki("threads", "prune", "--older-than", "30", code=2)
    assert tasuki("threads", "prune", "--older-than", "1h").stdout == ""
    assert tasuki("threads", "prune", "--older-than", "0s", "--dry-run").stdout == "a\n"
    assert tasuki("threads", "prune", "--older-than", "0s").stdout == "a\n"
    assert ids(tasuki) == ["b"]


def test_export_import_fork_and_delete(tasuki):
    tasuki("run", "team.py", "outage", "-t", "a")
    exported = tasuki("threads", "export", "a").stdout
    tasuki("threads", "import", "-", input=exported, code=2)
    assert tasuki("threads", "import", "-", "--into", "b", input=exported).stdout == "b\n"
    assert tasuki("threads", "show", "b").stdout == "user: outage\ntech: Restart it.\n"
    tasuki("threads", "export", "a", "-o", "team.py", code=2)
    tasuki("threads", "fork", "a", "--at", "1", "--into", "c")
    assert tasuki("resume", "team.py", "c", "-q").stdout == "Restart it.\n"
    tasuki("threads", "delete", "a", "mistyped", code=2)
    tasuki("threads", "--store", "other.db", "delete", "a", code=2)
    tasuki("threads", "delete", "b", "c")
    assert ids(tasuki) == ["a"]


def test_an_operator_answers_and_hands_back(tasuki):
    assert "Held: operator" in tasuki("run", "team.py", "person", "-t", "t", code=3).stderr
    tasuki("threads", "post", "team.py", "t", "On it.", "--author", "Kim")
    assert "Did you mean 'tech'?" in tasuki("threads", "transfer", "team.py", "t", "tehc", code=2).stderr
    tasuki("threads", "transfer", "team.py", "t", "tech", "--note", "It is the router.")
    assert tasuki("resume", "team.py", "t").stdout == "tech: Restart it.\n"
    assert "Kim (a person): On it." in tasuki("threads", "show", "t").stdout
    tasuki("threads", "transfer", "team.py", "t", "Lee", "--human")
    assert ids(tasuki, "--status", "held") == ["t"]


def test_cancel_stops_a_run_in_another_process(tasuki):
    process = tasuki.start("run", "team.py", "wait", "-t", "t")
    tasuki.until_tool_waits()
    tasuki("threads", "cancel", "t")
    assert "was cancelled" in process.communicate()[1]
    assert process.returncode == 130


def test_looking_in_the_wrong_store_says_how_to_find_the_right_one(tasuki):
    tasuki("run", "team.py:stored", "say hi", "-t", "t")
    assert "add --team TEAM" in tasuki("threads").stderr
    assert "add --team TEAM" in tasuki("trace", "t", code=2).stderr
    assert "There is no file onw.db" in tasuki("threads", "--store", "onw.db").stderr
    assert "tasuki trace t --team team.py" in tasuki("trace", "team.py", "t", code=2).stderr


def test_show_says_what_a_paused_thread_waits_for(tasuki):
    tasuki("run", "team.py", "refund", "-t", "t", code=3)
    assert 'needs approval for refund(order="A1", cents=450)' in tasuki("threads", "show", "t").stderr


def test_a_number_that_finds_nothing_is_offered_as_text(tasuki):
    tasuki("run", "team.py", "say hi", "-t", "t", "--metadata", 'owner="123"')
    assert """--metadata 'owner="123"'""" in tasuki("threads", "--metadata", "owner=123").stderr
    assert [found["id"] for found in tasuki.json("threads", "--metadata", 'owner="123"')] == ["t"]


def test_cancel_explains_a_run_whose_process_died(tasuki):
    with tasuki.start("run", "team.py", "wait", "-t", "t") as process:
        tasuki.until_tool_waits()
        process.kill()
    assert [found["id"] for found in tasuki.json("threads", "--status", "crashed")] == ["t"]
    assert "its process has died" in tasuki("threads", "cancel", "t").stderr
    assert "nope" in tasuki("threads", "cancel", "nope", code=2).stderr
