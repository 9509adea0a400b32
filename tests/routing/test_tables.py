import csv
import json
import random

import pytest

from tasuki._utils import tables
from tasuki._utils.tables import Column, read_table
from tasuki.errors import UsageError
from tasuki.evals import read_cases

COLUMNS = [Column("message", ("text", "input")), Column("agent"), Column("tools", required=False)]


@pytest.fixture
def read(tmp_path):
    def read(content, name="cases.csv"):
        file = tmp_path / name
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(file, COLUMNS)

    return read


@pytest.mark.parametrize(
    "content",
    [
        'message,agent\n"Hi, café",billing\n',
        "\ufeffText;AGENT\r\nHi, café;billing\r\n",
        "agent\tnote\t Message \rbilling\tx\tHi, café\r",
        'Our cases,,\n\nmessage, agent,\n,,\n "Hi, café", billing ,\n\nmessage, agent,\n',
        'input,message,agent\nother,"Hi, café",billing',
        '\n{"Text": "Hi, café", "agent": "billing", "tools": null}\n{}\n',
    ],
)
def test_files_as_people_save_them_read_alike(read, content):
    assert [row.cells for row in read(content)] == [{"message": "Hi, café", "agent": "billing"}]


def test_a_row_knows_the_line_on_which_it_starts(read):
    rows = read('Title\nmessage,agent\n"two\nlines",a\n\nnext,b\n')
    assert [(row.line, row.text("message")) for row in rows] == [(3, "two\nlines"), (6, "next")]


def test_json_values_keep_their_types(read):
    [row] = read('{"message": 42, "agent": "a", "tools": []}', "cases.jsonl")
    assert (row.text("message"), row.cells["tools"]) == ("42", [])
    with pytest.raises(UsageError, match=r"cases\.jsonl, line 1: 'tools' must be text"):
        row.text("tools")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("message,agent\nHi, there,billing\n", "line 2: it has more cells"),
        ("message,agent\nok,a\nHi,\n", "line 3: it has no 'agent'"),
        ('message,agent\nok,a\n"Hi,b\nmore,c\n', "line 3: a cell cannot be read"),
        (f"message,agent\n{'x' * 200_000},a\n", "line 2: .*field limit"),
        ("text,input,agent\na,b,c\n", "line 1: 'text' and 'input' could both be"),
        ("Hi,billing\n", "no header row"),
        ("", "no header row"),
        ("message,agent\n", "no rows"),
        (b"message,agent\ncaf\xe9,a\n", "line 2: this is not UTF-8"),
        ('{"message": "a", "agent": "b"}\n{"message": \n', "line 2: JSON Lines needs"),
        ('{"message": ' + "[" * 100_000, "line 1: JSON Lines needs"),
    ],
    ids=range(11),
)
def test_a_fault_is_named_with_its_place(read, content, complaint):
    with pytest.raises(UsageError, match=rf"cases\.csv.*{complaint}"):
        read(content)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"Cannot read .*absent\.csv"):
        read_table(tmp_path / "absent.csv", COLUMNS)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(tables, limit, 20)
    with pytest.raises(UsageError, match="Split it"):
        read("message,agent\n" + "a,b\n" * 21)


@pytest.mark.parametrize("separator", [",", ";", "\t", "|", "json"])
def test_any_text_survives(tmp_path, separator):
    chance = random.Random(0)
    texts = [f"a{''.join(chance.choices('x ,;|{é' + chr(9) + chr(10) + chr(34), k=12))}z" for _ in range(200)]
    with (tmp_path / "cases").open("w", newline="", encoding="utf-8") as file:
        if separator == "json":
            file.writelines(json.dumps({"message": text, "agent": "a"}) + "\n" for text in texts)
        else:
            csv.writer(file, delimiter=separator).writerows(
                [["message", "agent"], *([t, "a"] for t in texts)]
            )
    assert [row.text("message") for row in read_table(tmp_path / "cases", COLUMNS)] == texts


def test_the_text_column_of_a_cases_file_may_be_named_sentence(tmp_path):
    (tmp_path / "cases.csv").write_text("sentence,label\nWhere is my order,orders\n")
    [case] = read_cases(tmp_path / "cases.csv")
    assert (case.message, case.agent) == ("Where is my order", "orders")
