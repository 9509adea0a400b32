"""Files that a function gives the user with `ctx.send_file`."""

import pytest

from tasuki import UsageError, pipeline

MOST_BYTES = 32_000_000


async def sent(name, data="Hello.", media_type=None):
    [file] = (await pipeline(lambda ctx: ctx.send_file(name, data, media_type)).run("Go.")).files
    return file


@pytest.mark.parametrize(
    ("data", "stored"),
    [
        ("é", b"\xc3\xa9"),
        ("a\udcff", b"a?"),
        (b"ab", b"ab"),
        (bytearray(b"ab"), b"ab"),
        (memoryview(b"ab"), b"ab"),
    ],
)
async def test_text_and_any_kind_of_bytes_are_sent_as_bytes(data, stored):
    file = await sent("a.txt", data)
    assert (file.data, file.size) == (stored, len(stored))


@pytest.mark.parametrize(
    ("name", "given", "media_type"),
    [
        ("receipt.2024.pdf", None, "application/pdf"),
        ("receipt.pdf", "text/plain; charset=utf-8", "text/plain; charset=utf-8"),
        ("receipt", None, "application/octet-stream"),
        ("receipts.tgz", None, "application/octet-stream"),
    ],
)
async def test_the_name_gives_the_media_type_unless_one_is_given(name, given, media_type):
    assert (await sent(name, media_type=given)).media_type == media_type


@pytest.mark.parametrize(
    ("name", "safe"), [("../a\\b\n.txt", ".._a_b_.txt"), ("a\udcff.txt", "a?.txt"), ("a" * 255, "a" * 255)]
)
async def test_a_name_is_made_safe_for_headers_and_folders(name, safe):
    assert (await sent(name)).name == safe


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((None,), "name is text"),
        (("",), "name is text"),
        ((". .",), "name is text"),
        (("a" * 256,), "up to 255 characters"),
        (("a.txt", 5), "bytes or text, not int"),
        (("a.txt", "Hello.", "text/plain\r\nSet-Cookie: a=b"), "not a media type"),
    ],
)
async def test_what_cannot_be_sent_is_refused(arguments, complaint):
    with pytest.raises(UsageError, match=complaint):
        await sent(*arguments)


async def test_a_file_may_have_32_megabytes_and_no_more():
    assert (await sent("a.bin", bytes(MOST_BYTES))).size == MOST_BYTES
    with pytest.raises(UsageError, match="at most 32,000,000 bytes"):
        await sent("a.bin", bytes(MOST_BYTES + 1))
