from html.parser import HTMLParser

import pytest

from tasuki import Agent, Case, Team, UsageError, evaluate_sync
from tasuki.evals import Report
from tasuki.evals.statistics import Share, sign_test
from tasuki.testing import ScriptedModel, transfer

HOSTILE = '"><script>alert(1)</script><img src=x>'


def report_of(cases, choices, names=("a", "b")):
    script = {"triage": [transfer(name) for name in choices]} | {name: ["Done."] for name in names}
    triage = Agent("triage", handoffs=[Agent(name) for name in names])
    return evaluate_sync(Team(triage, model=ScriptedModel(script, repeat=True)), cases, concurrency=1)


def test_the_statistics_agree_with_scipy():
    stats = pytest.importorskip("scipy.stats")
    for passed, total in [(0, 1), (1, 1), (3, 4), (5, 10), (0, 30), (2900, 3080), (1500, 3080)]:
        test, share = stats.binomtest(passed, total), Share.of([n < passed for n in range(total)])
        assert (share.low, share.high) == pytest.approx(tuple(test.proportion_ci(method="wilson")), abs=1e-6)
        assert sign_test(passed, total - passed) == pytest.approx(test.pvalue)


def test_confusion_and_mistakes():
    cases = [Case("1", "b"), Case("2", "a"), Case("3", "a"), Case("4", path=["triage", "a"])]
    report = report_of(cases, "abba")
    assert report.confusion == {"a": {"b": 2, "a": 1}, "b": {"a": 1}}
    assert [(m.expected, m.got, m.count, m.example) for m in report.mistakes] == [
        ("a", "b", 2, "2"),
        ("b", "a", 1, "1"),
    ]
    assert {check: share.value for check, share in report.by_check.items()} == {"agent": 0, "path": 1}


def test_a_saved_run_is_compared_on_the_cases_that_both_have(tmp_path):
    before = report_of([Case("1", "a"), Case("2", "a"), Case("2", "a"), Case("gone", "a")], "abaa")
    before.save(tmp_path / "run.json")
    assert Report.load(tmp_path / "run.json").to_json() == before.to_json()
    after = report_of([Case("new", "a"), Case("2", "a"), Case("2", "a"), Case("1", "a")], "baab")
    comparison = after.compare(tmp_path / "run.json")
    assert [[o.case.message for o in side] for side in (comparison.fixed, comparison.broken)] == [
        ["2"],
        ["1"],
    ]
    assert (comparison.after.total, comparison.change) == (3, 0)
    with pytest.raises(UsageError, match="none of these cases"):
        report_of([Case("1", "b")], "b").compare(before)


def test_text_stays_text_in_the_page():
    report = report_of([Case(HOSTILE, HOSTILE, output=HOSTILE)], "a", names=("a", HOSTILE))
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(report.to_html(title=HOSTILE, comparison=report.compare(report)))
    assert not {"script", "img", "link"} & set(tags)
    assert tags.count("svg") == 4
    assert HOSTILE in texts
