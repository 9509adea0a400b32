"""What it takes for a provider's prompt cache to hit."""

STANDING = ("system", "systemInstruction", "instructions", "tools")


def history(body):
    return body.get("messages") or body.get("input") or body["contents"]


def assert_grows(earlier, later):
    assert [earlier.get(key) for key in STANDING] == [later.get(key) for key in STANDING]
    *settled, last = history(earlier)
    for before, now in zip(settled, history(later), strict=False):
        assert now == before, f"{before}\nbecame\n{now}"
    grown = history(later)[len(settled)]
    if grown != last:  # where roles must alternate, the user's next words join their last
        assert grown["role"] == last["role"] == "user"
        assert flat(grown["content"]).startswith(flat(last["content"]))


def flat(content):
    return content if isinstance(content, str) else "\n\n".join(p.get("text", str(p)) for p in content)
