"""Print the API reference, docs/api.md, from the signatures and docstrings in the source."""

import ast
import functools
import importlib
import inspect
import re
import sys
import textwrap
import typing

import tasuki
from tasuki import (
    completion,
    delegation,
    evals,
    events,
    options,
    result,
    routing,
    server,
    stores,
    testing,
    tools,
)
from tasuki.evals import running
from tasuki.models import settings

TEAM = "Team TeamOptions RunOptions ResumeOptions Result Threads swarm supervisor pipeline Graph load_team"
SECTIONS = {
    "Agents": "Agent RemoteAgent DelegationOptions AgentTool Handoff Human Router",
    "Tools": "tool Tool ToolOptions Toolset ToolNode",
    "MCP": "MCPServer OAuth",
    "Models": "Model ModelSettings Price Profile Usage Window",
    "Hosted tools": "WebSearch WebFetch CodeExecution ProviderTool HostedCall Citation",
    "Teams": TEAM,
    "Inside a run": "Context Command Question Send ToolOutput Limits redact",
    "Guardrails and middleware": "Guardrail Rewrite ToolUse ToolResult Middleware",
    "Decisions": "Pending Approve Reject Answer Deadline",
    "Background work": "BackgroundJob Notice",
    "Messages": "Message ToolCall Attachment",
    "Serving": "create_app Caller Webhook OpenTelemetry",
    "Evaluations": "evaluate evaluate_sync EvalOptions Case Turn Report replay Replay Divergence",
    "Front ends": "Expose PageTools",
    "Interfaces": "ChatModel Request AgentPrompt ToolSpec Reply Listener",
    "Stores": "Store Claim ThreadInfo LogEntry",
    "Routers": "BaseRouter Route Choice Example",
}
DESCRIBED_IN_PROSE = {"END", "START", "Event", "Decision", "Observer"}
HIDDEN_BASES = {"Runnable", "OptionsButOutput"}
# Members that only Tasuki's own packages use. They are left out, with each sentence that names one.
INTERNAL = {
    "AgentPrompt": "digest",
    "AgentTool": "spec task bound",
    "Context": "__init__ resumed",
    "Deadline": "expiry",
    "Guardrail": "verdict",
    "Handoff": "is_plain bound",
    "Limits": "named",
    "Message": "control native position hidden_from has_extras",
    "Model": "public_settings each_alone check_hosted_tools",
    "OAuth": "settings for_run http_auth",
    "Profile": "nearest_effort",
    "ProviderTool": "outline",
    "Reply": "native response as_message",
    "Report": "__init__",
    "Result": "__init__",
    "RunOptions": "keep_as",
    "Router": "prepare",
    "Team": "wiring routing needs_model toolsets tools_of without_tools recover",
    "Threads": "hold",
    "Tool": "is_async is_generator spec parse",
    "ToolCall": "control",
    "create_app": "turns",
}
# The same for events, which hold all that a resume needs.
INTERNAL_FIELDS = """artifacts can_hand_back changes checkpoint digest expiry format guarded has_input key
left_out memory move next owes remark require_tool response retry review run sent shown slip state_type then
view views"""
INTERNAL_EVENTS = """briefed filtered frame_abandoned job_delivered remote_delivery reviewed tool_reviewed
tool_suspended"""
OTHER_EVENTS = (
    "A journal has further events and fields, which only a resume needs. Ignore those that are not listed."
)
ALIAS_MODULES = """agent approvals delegation evals.running events.base expose filters guardrails hosted
mcp.address mcp.oauth mcp.settings messages models.profiles notices options graph server.callers server.turns
patterns tools.base _utils.schema"""
# What a reader should know these types as.
PLAIN_TYPES = {
    "Auth": "Callable[[fastapi.Request], Caller | str | None]",
    "LiveEvent": "Event",
    "PlainFunction": "Callable[..., Any]",
    "WhenBusy": "Literal['queue', 'reject', 'interrupt', 'steer']",
}
TYPES = """A `Node` is an `Agent`, a `RemoteAgent`, a `Human` or a `ToolNode`. `Deps`, `State` and `Output`
stand for your own types."""
INTRODUCTION = """# API reference

Generated from the docstrings. Import each name from `tasuki`, unless its entry names another module. The
`...Options` classes and `ModelSettings` only list keyword arguments. The [glossary](glossary.md) explains
the words.

`START` and `END` are a graph's two ends. `Event` is any of the [events](#events), and an `Observer` is
[a function that returns a listener](extending.md#an-observer). Other names in signatures are under
[Types](#types)."""


def main():
    errors = [name for name in tasuki.__all__ if is_error(find(name))]
    listed = {name for names in SECTIONS.values() for name in names.split()}
    if missing := {*tasuki.__all__, *tasuki._LAZY} - listed - set(errors) - DESCRIBED_IN_PROSE:
        sys.exit(f"Add these names to SECTIONS: {sorted(missing)}")
    parts = [INTRODUCTION]
    for title, names in SECTIONS.items():
        parts += [f"## {title}", *(entry(find(name)) for name in names.split())]
    parts += ["## Events", prose(events.BaseEvent.__doc__), event_table(), "## Errors", error_table(errors)]
    helpers = [getattr(testing, name) for name in testing.__all__ if name not in listed]
    parts += ["## Testing", "Import these from `tasuki.testing`.", *map(entry, helpers)]
    parts += ["## Types", TYPES, code(aliases_in(parts))]
    sys.stdout.buffer.write(("\n\n".join(parts) + "\n").encode())


def find(name):
    modules = (
        tasuki,
        evals,
        routing,
        server,
        stores,
        options,
        delegation,
        tools,
        settings,
        running,
        completion,
    )
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def is_error(item):
    return isinstance(item, type) and issubclass(item, BaseException)


def syntax_of(item):
    tree = ast.parse(textwrap.dedent(inspect.getsource(item)))
    return Values(inspect.getmodule(item)).visit(tree).body[0]


class Values(ast.NodeTransformer):
    """Writes out a module's constants and private aliases, whose names mean nothing to a reader."""

    def __init__(self, module):
        self.module = module

    def visit_Name(self, node):
        if node.id in PLAIN_TYPES:
            return ast.Name(PLAIN_TYPES[node.id])
        if not re.fullmatch(r"_?[A-Z][A-Z_]+|_[A-Z]\w+", node.id) or not hasattr(self.module, node.id):
            return node
        value = getattr(self.module, node.id)
        if isinstance(value, str | int | float | tuple):
            return ast.Constant(value)
        if typing.get_origin(value) is typing.Annotated:
            return ast.Name(value.__origin__.__name__)
        return definition(node.id, self.module) or node


@functools.cache
def assignments(module):
    tree = ast.parse(inspect.getsource(module))
    return {ast.unparse(line.targets[0]): line.value for line in tree.body if isinstance(line, ast.Assign)}


def definition(name, module):
    """The right side of a type alias in `module`, or None."""
    value = assignments(module).get(name)
    is_alias = isinstance(value, ast.BinOp | ast.Subscript)
    return Values(module).visit(value) if is_alias else None


def aliases_in(parts):
    """The definition of each alias that the signatures use, directly or through another alias."""
    modules = [importlib.import_module(f"tasuki.{name}") for name in ALIAS_MODULES.split()]
    waiting = re.findall(r"```pyi\n(.*?)```", "\n".join(parts), re.DOTALL)
    entries = set(re.findall(r"^### (\w+)", "\n".join(parts), re.MULTILINE))
    lines = {}
    while waiting:
        for name in set(re.findall(r"\b[A-Z]\w+", waiting.pop())) - entries - set(lines) - {"Event"}:
            if value := next(filter(None, (definition(name, module) for module in modules)), None):
                lines[name] = f"{name} = {ast.unparse(value)}"
                waiting.append(lines[name])
    return "\n".join(sorted(lines.values()))


def entry(item):
    node = syntax_of(item)
    hidden = INTERNAL.get(node.name, "").split()
    about = prose(ast.get_docstring(node), hidden)
    if not isinstance(node, ast.ClassDef):
        return join(f"### {node.name}", code(signature(node, hidden)), home_of(item), about)
    body = [*(member for base in hidden_bases(item) for member in syntax_of(base).body), *node.body]
    functions = [member for member in body if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef)]
    functions = [
        function for function in functions if "overload" not in map(ast.unparse, function.decorator_list)
    ]
    if constructor := next((function for function in functions if function.name == "__init__"), None):
        head = signature(constructor, hidden, node.name)
    else:
        head = call(node.name, shown([*inherited_fields(item), *fields(node)], hidden))
    public = [f for f in functions if not f.name.startswith("_") and f.name not in hidden]
    members = "\n".join(member(function) for function in public if ast.get_docstring(function))
    return join(f"### {node.name}", "__init__" not in hidden and code(head), home_of(item), about, members)


def home_of(item):
    """Where to import a name from, if that is not `tasuki`."""
    name = item.__name__
    homes = [module.__name__ for module in (evals, routing, server, stores) if name in module.__all__]
    return f"In `{homes[0]}`." if homes and not hasattr(tasuki, name) else ""


def shown(parameters, hidden):
    return [text for text in parameters if re.match(r"\w*", text)[0] not in hidden]


def hidden_bases(item):
    """The bases that have no entry of their own."""
    bases = [typing.get_origin(base) or base for base in getattr(item, "__orig_bases__", ())]
    return [base for base in bases if base.__name__.startswith("_") or base.__name__ in HIDDEN_BASES]


def inherited_fields(item):
    return [text for base in hidden_bases(item) for text in fields(syntax_of(base))]


def fields(node):
    declared = [member for member in node.body if isinstance(member, ast.AnnAssign)]
    texts = [ast.unparse(member).replace("_: KW_ONLY", "*") for member in declared]
    texts = [text.replace("field(default_factory=dict)", "{}") for text in texts]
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


def signature(function, hidden, name=None):
    returns = "" if name or not function.returns else f" -> {ast.unparse(function.returns)}"
    prefix = "async " * isinstance(function, ast.AsyncFunctionDef)
    return call(prefix + (name or function.name), shown(parameters(function), hidden), returns)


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


def prose(docstring, hidden=()):
    """Markdown, with an `Args:` or `Attributes:` section as a list."""
    text, *section = re.split(r"\n(?:Args|Attributes):\n", inspect.cleandoc(docstring or ""), maxsplit=1)
    items = re.findall(r"^    (\w+): (.*(?:\n     .*)*)", "".join(section), re.MULTILINE)
    listed = [f"- `{name}`: {one_line(about)}" for name, about in items if name not in hidden]
    return join(*(without(hidden, paragraph) for paragraph in text.strip().split("\n\n")), "\n".join(listed))


def without(hidden, paragraph):
    """The paragraph, less the sentences that name one of `hidden`."""
    sentences = re.findall(r".+?(?:\.\s+|$)", paragraph, re.DOTALL)
    return "".join(s for s in sentences if not any(f"`{name}`" in s for name in hidden)).strip()


def event_table():
    rows = ["| `type` | Fields | Meaning |", "|---|---|---|"]
    for kind in typing.get_args(result.Event):
        if kind.type not in INTERNAL_EVENTS.split():
            hidden = {*INTERNAL_FIELDS.split()} & {*kind.__struct_fields__}
            own = shown(kind.__struct_fields__, hidden | {*events.BaseEvent.__struct_fields__})
            meaning = one_line(without(hidden, kind.__doc__))
            rows.append(f"| `{kind.type}` | {', '.join(f'`{name}`' for name in own)} | {meaning} |")
    return join("\n".join(rows), OTHER_EVENTS)


def error_table(names):
    rows = [f"| `{n}` | `{find(n).__base__.__name__}` | {one_line(find(n).__doc__)} |" for n in names]
    return "\n".join(["| Error | Kind of | Meaning |", "|---|---|---|", *rows])


def one_line(text):
    return re.sub(r"Raises: (\w+):", r"Raises `\1`:", " ".join(text.split()))


def code(text):
    return f"```pyi\n{text}\n```"


def join(*parts):
    return "\n\n".join(filter(None, parts))


if __name__ == "__main__":
    main()
