"""Run the examples of one Markdown page, in order, in one namespace.

A `text` block right after a `python` block must be what it printed. A block with `title="name"` is written to
that file, and a `python no-run` block is only compiled.
"""

import ast
import asyncio
import contextlib
import inspect
import io
import re
import sys
import types
from pathlib import Path

BLOCK = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```\n(?:\s*```text\n(.*?)^```\n)?", re.MULTILINE | re.DOTALL)


async def run_page(page):
    text = page.read_text(encoding="utf-8")
    module = sys.modules["page"] = types.ModuleType("page")  # pydantic looks types up by their module
    sys.path.insert(0, "")
    for block in BLOCK.finditer(text):
        language, options, source, expected = block.groups()
        if title := re.search(r'title="(.+)"', options):
            write(title[1], source)
        elif language == "python":
            in_place = "\n" * text.count("\n", 0, block.start(3)) + source  # tracebacks give the page's lines
            code = compile(in_place, str(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
            if "no-run" not in options:
                printed = await run_block(code, vars(module))
                assert expected is None or printed.rstrip() == expected.rstrip(), (
                    f"{source}printed:\n{printed}"
                )


def write(name, source):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(source, encoding="utf-8")


async def run_block(code, namespace):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        outcome = eval(code, namespace)
        if inspect.iscoroutine(outcome):
            await outcome
    return printed.getvalue()


if __name__ == "__main__":
    asyncio.run(run_page(Path(sys.argv[1])))
