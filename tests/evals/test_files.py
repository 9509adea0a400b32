import csv
import random

import pytest
from msgspec.structs import replace

from tasuki import Case, UsageError
from tasuki.evals import append_case, read_cases


def read(file):
    return [replace(case, source="") for case in read_cases(file)]


@pytest.mark.parametrize(
    "text",
    [
        'message,agent,path,tools\nHi,b,a > b,"x, y"\n',
        "\ufeffMy cases\r\n\r\nText;Expected Agent;PATH;Tool\r\nHi;b;a → b;x|y\r\n;;;\r\n",
        'agent,message,expected_agent,path,tools\nwrong,Hi,b,"[""a"", ""b""]",x;y\n',
        '{"message": "Hi", "agent": "b", "path": ["a", "b"], "tools": "x, y"}',
    ],
)
def test_files_as_people_write_them(tmp_path, text):
    (tmp_path / "cases").write_bytes(text.encode())
    assert read(tmp_path / "cases") == [Case("Hi", "b", ["a", "b"], ["x", "y"])]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("message,agnet\nHi,a\n", "a column named agent"),
        ("message,agent\nHi,a\nHo,\n", "line 3: This case expects nothing"),
        ("message,agent,expected agent,tools\nHi,a,a,\nHo,a,,x\n", "line 3: it has 'agent' where"),
        ("message,path\nHi,[a\n", "line 2: 'path' must be names"),
        ('{"message": "Hi", "tools": [1]}', "line 1: A case's tools must be a list of names"),
    ],
)
def test_a_fault_names_its_line(tmp_path, text, cause):
    (tmp_path / "cases").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_cases(tmp_path / "cases")


@pytest.mark.parametrize("name", ["cases.csv", "cases.tsv", "cases.jsonl"])
def test_appended_cases_read_back(tmp_path, name):
    chance = random.Random(1)
    pieces = ["a", "none", "-", "=1", ",", ";", '"', "\n", "\t", ">", "[", "{", "é", " "]

    def text():
        return "".join(chance.choices(pieces, k=chance.randint(1, 4))).strip() or "x"

    def names():
        return chance.choice([None, [], [text()], [text(), text()]])

    cases = [Case(text(), text(), names(), names(), chance.choice([None, text()])) for _ in range(200)]
    for case in cases:
        append_case(tmp_path / name, case)
    assert read(tmp_path / name) == cases


def test_a_case_is_added_in_the_files_own_layout_and_is_no_formula(tmp_path):
    file = tmp_path / "cases.csv"
    file.write_bytes(b"Label;notes;Text\r\na;keep;Hi")
    append_case(file, Case("=1+1", "b"))
    assert read(file) == [Case("Hi", "a"), Case("=1+1", "b")]
    assert [*csv.reader(file.read_text().splitlines(), delimiter=";")][-1] == ["b", "", "\t=1+1"]


@pytest.mark.parametrize(
    "case",
    [Case("Ho", tools=["x"]), Case([{"role": "user", "content": "Ho"}], "a"), Case("x" * 200_000, "a")],
)
def test_a_case_that_a_table_cannot_hold_changes_nothing(tmp_path, case):
    (tmp_path / "cases.csv").write_text("message,agent\nHi,a\n")
    with pytest.raises(UsageError):
        append_case(tmp_path / "cases.csv", case)
    assert read(tmp_path / "cases.csv") == [Case("Hi", "a")]
    append_case(tmp_path / "cases.jsonl", case)
    assert read(tmp_path / "cases.jsonl") == [case]
