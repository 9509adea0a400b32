"""Install Tasuki outside the checkout, from a wheel and from a git URL, bare and with each extra, and use it.

Usage: install_test.py UV, where UV is the path of the uv program. The git URL gives the last commit.
"""

import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

TEAM = """
from tasuki import Agent, Team
from tasuki.testing import ScriptedModel, transfer

team = Team(Agent("a", handoffs=[Agent("b")]), model=ScriptedModel([transfer("b"), "It works."]))
"""
USE_OF_EXTRA = {
    "local": "print(tasuki.Team(tasuki.Agent('a'), model='local:').run_sync('Say hello.').output)",
    "router": (
        "edges = [tasuki.Handoff(tasuki.Agent(name), examples=[name]) for name in ('cards', 'loans')]\n"
        "front = tasuki.Agent('a', handoffs=edges, router=tasuki.Router(precision=0))\n"
        "assert tasuki.Team(front, model=ScriptedModel(['ok'])).run_sync('my card').agent == 'cards'"
    ),
    "mcp": "import tasuki.mcp.link",
    "a2a": "import tasuki.remote.connection",
    "vertex": "import google.auth.transport.requests",
    "server": "tasuki.create_app(team).openapi()",
    "studio": "import tasuki.studio.app; assert (files('tasuki.studio') / 'static/index.html').is_file()",
    "otel": "team.override(observers=[tasuki.OpenTelemetry()]).run_sync('go')",
    "postgres": "import tasuki.stores.postgres.store",
    "cluster": "import tasuki.cluster.worker",
}
PRELUDE = (
    "import tasuki\nfrom tasuki import *\nfrom importlib.resources import files\n"
    "from tasuki.testing import ScriptedModel\nfrom team import team\n"
)


def check(uv, source, extra):
    with tempfile.TemporaryDirectory() as folder:

        def run(*command):
            return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout

        run(uv, "venv", "--quiet", "--no-project", "--python", sys.executable, "env")
        name = f"tasuki[{extra}]" if extra else "tasuki"
        run(uv, "pip", "install", "--quiet", "--python", "env", f"{name} @ {source}")
        Path(folder, "team.py").write_text(TEAM)
        assert "It works." in run(f"{folder}/env/bin/tasuki", "run", "team.py", "go")
        run(f"{folder}/env/bin/python", "-c", PRELUDE + USE_OF_EXTRA.get(extra, ""))
    print(f"ok: {name} from {source.partition(':')[0]}", flush=True)


def main(uv):
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert extras.keys() == USE_OF_EXTRA.keys(), "each extra needs a line in USE_OF_EXTRA"
    with tempfile.TemporaryDirectory() as built:
        subprocess.run([uv, "build", "--quiet", "--out-dir", built, ROOT], check=True)
        for source in (next(Path(built).glob("*.whl")).as_uri(), f"git+{ROOT.as_uri()}"):
            for extra in ("", *extras):
                check(uv, source, extra)


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).absolute()))
