"""Print the API reference, docs/api.md, from the signatures and docstrings in the source."""

import ast
import inspect
import re
import sys
import textwrap
import typing

import tasuki
from tasuki import delegation, events, options, result, testing, tools

TEAM = "Team TeamOptions RunOptions ResumeOptions Result Threads swarm supervisor pipeline Graph load_team"
SECTIONS = {
    "Agents": "Agent DelegationOptions AgentTool Handoff Human Router",
    "Tools": "tool Tool ToolOptions Toolset ToolNode",
    "MCP": "MCPServer OAuth",
    "Models": "Model Price Profile Usage Window",
    "Hosted tools": "WebSearch WebFetch CodeExecution ProviderTool HostedCall Citation",
    "Teams": TEAM,
    "Inside a run": "Context Command Question Send ToolOutput Limits redact",
    "Guardrails and middleware": "Guardrail Rewrite ToolUse ToolResult Middleware",
    "Decisions": "Pending Approve Reject Answer Deadline",
    "Background work": "BackgroundJob Notice",
    "Messages": "Message ToolCall Attachment",
    "Serving and measuring": "create_app OpenTelemetry evaluate evaluate_sync Case Turn replay",
    "Front ends": "Expose PageTools",
    "Interfaces": "ChatModel Request Reply Listener Store Claim ThreadInfo BaseRouter Route Choice",
}
DESCRIBED_IN_PROSE = {"END", "START", "Event", "Decision", "Observer"}
HIDDEN_BASES = {"Runnable", "OptionsButOutput"}
INTRODUCTION = """# API reference

Generated from the docstrings. Every name is imported from `tasuki`, but for the `...Options` classes, which
list keyword arguments, and the last section, which is `tasuki.testing`. `START` and `END` are a graph's two
ends, `Decision` is `Approve | Reject | Answer`, and `Event` is any of the [events](#events). An `Observer`
is [a function that returns a listener](extending.md#an-observer)."""


def main():
    errors = [name for name in tasuki.__all__ if is_error(find(name))]
    listed = {name for names in SECTIONS.values() for name in names.split()}
    if missing := {*tasuki.__all__, *tasuki._LAZY} - listed - set(errors) - DESCRIBED_IN_PROSE:
        sys.exit(f"Add these names to SECTIONS: {sorted(missing)}")
    parts = [INTRODUCTION]
    for title, names in SECTIONS.items():
        parts += [f"## {title}", *(entry(find(name)) for name in names.split())]
    parts += ["## Events", prose(events.BaseEvent.__doc__), event_table(), "## Errors", error_table(errors)]
    helpers = [getattr(testing, name) for name in testing.__all__]
    parts += ["## Testing", *map(entry, helpers)]
    sys.stdout.buffer.write(("\n\n".join(parts) + "\n").encode())


def find(name):
    return next(
        getattr(module, name) for module in (tasuki, options, delegation, tools) if hasattr(module, name)
    )


def is_error(item):
    return isinstance(item, type) and issubclass(item, BaseException)


def syntax_of(item):
    return ast.parse(textwrap.dedent(inspect.getsource(item))).body[0]


def entry(item):
    node = syntax_of(item)
    if not isinstance(node, ast.ClassDef):
        return join(f"### {node.name}", code(signature(node)), prose(ast.get_docstring(node)))
    body = [*(member for base in hidden_bases(item) for member in syntax_of(base).body), *node.body]
    functions = [member for member in body if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef)]
    functions = [
        function for function in functions if "overload" not in map(ast.unparse, function.decorator_list)
    ]
    constructor = next((function for function in functions if function.name == "__init__"), None)
    head = (
        signature(constructor, node.name)
        if constructor
        else call(node.name, [*inherited_fields(item), *fields(node)])
    )
    members = [member(f) for f in functions if not f.name.startswith("_") and ast.get_docstring(f)]
    return join(f"### {node.name}", code(head), prose(ast.get_docstring(node)), "\n".join(members))


def hidden_bases(item):
    """The bases that have no entry of their own."""
    bases = [typing.get_origin(base) or base for base in getattr(item, "__orig_bases__", ())]
    return [base for base in bases if base.__name__.startswith("_") or base.__name__ in HIDDEN_BASES]


def inherited_fields(item):
    return [text for base in hidden_bases(item) for text in fields(syntax_of(base))]


def fields(node):
    declared = [member for member in node.body if isinstance(member, ast.AnnAssign)]
    texts = [ast.unparse(member).replace("_: KW_ONLY", "*") for member in declared]
    return [text for text in texts if "ClassVar" not in text and "init=False" not in text]


def parameters(function):
    """Each parameter as it is written, but for `self` and `cls`."""
    spec = function.args
    positional = [*spec.posonlyargs, *spec.args]
    defaults = [None] * (len(positional) - len(spec.defaults)) + spec.defaults

    def written(argument, default):
        return ast.unparse(argument) + (f" = {ast.unparse(default)}" if default else "")

    texts = [written(*pair) for pair in zip(positional, defaults, strict=True)]
    texts += [f"*{ast.unparse(spec.vararg)}"] if spec.vararg else ["*"] * bool(spec.kwonlyargs)
    texts += [written(*pair) for pair in zip(spec.kwonlyargs, spec.kw_defaults, strict=True)]
    texts += [f"**{ast.unparse(spec.kwarg)}"] if spec.kwarg else []
    return [text for text in texts if text not in ("self", "cls")]


def signature(function, name=None):
    returns = "" if name or not function.returns else f" -> {ast.unparse(function.returns)}"
    prefix = "async " * isinstance(function, ast.AsyncFunctionDef)
    return call(prefix + (name or function.name), parameters(function), returns)


def call(name, arguments, returns=""):
    line = f"{name}({', '.join(arguments)}){returns}"
    return (
        line if len(line) <= 100 else f"{name}(\n" + "".join(f"    {a},\n" for a in arguments) + f"){returns}"
    )


def member(function):
    is_property = any("property" in ast.unparse(decorator) for decorator in function.decorator_list)
    names = [re.sub(r":.*?( = |$)", lambda match: match[1].strip(), text) for text in parameters(function)]
    prefix = "await " * isinstance(function, ast.AsyncFunctionDef)
    head = f".{function.name}" if is_property else f"{prefix}.{function.name}({', '.join(names)})"
    return f"- `{head}`: {one_line(ast.get_docstring(function))}"


def prose(docstring):
    """Markdown, with an `Args:` or `Attributes:` section as a list."""
    text, *section = re.split(r"\n(?:Args|Attributes):\n", inspect.cleandoc(docstring or ""), maxsplit=1)
    items = re.findall(r"^    (\w+): (.*(?:\n     .*)*)", "".join(section), re.MULTILINE)
    return join(text.strip(), "\n".join(f"- `{name}`: {one_line(about)}" for name, about in items))


def event_table():
    rows = ["| `type` | Fields | Meaning |", "|---|---|---|"]
    for kind in typing.get_args(result.Event):
        own = [
            f"`{name}`" for name in kind.__struct_fields__ if name not in events.BaseEvent.__struct_fields__
        ]
        rows.append(f"| `{kind.type}` | {', '.join(own)} | {one_line(kind.__doc__)} |")
    return "\n".join(rows)


def error_table(names):
    rows = [f"| `{n}` | `{find(n).__base__.__name__}` | {one_line(find(n).__doc__)} |" for n in names]
    return "\n".join(["| Error | Kind of | Meaning |", "|---|---|---|", *rows])


def one_line(text):
    return " ".join(text.split())


def code(text):
    return f"```pyi\n{text}\n```"


def join(*parts):
    return "\n\n".join(filter(None, parts))


if __name__ == "__main__":
    main()
