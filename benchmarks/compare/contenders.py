"""Who takes part, and the environment that each runs in."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
HOME = Path(os.environ.get("BENCH_HOME") or Path.home() / ".cache/tasuki-bench")
# The openai SDK imports aiohttp if it can, so a peer finds it only in the variant that uses it.
AIOHTTP = HOME / "aiohttp_overlay"

# That transport is the faster at everything but starting.
ON_AIOHTTP = {"": "w7", "aiohttp": "w1 w2 w3 w4 w5 w6"}
API_NAMES = {
    "": "Chat Completions",
    "responses": "Responses",
    "messages": "Messages",
    "gemini": "generateContent",
}
WORKLOADS = "w1 w2 w3 w4 w5 w6 w7"


@dataclass(frozen=True)
class Contender:
    """`variants` gives the workloads of each way to configure it. One without a `python` runs on Node."""

    label: str
    packages: str
    variants: dict[str, str] = field(default_factory=lambda: {"": WORKLOADS})
    python: str | None = sys.executable


CONTENDERS = {
    "tasuki": Contender("Tasuki", "tasuki", dict.fromkeys(API_NAMES, "w1 w3 w4") | {"": WORKLOADS}),
    "floor": Contender("Floor", "aiohttp msgspec"),
    "agno": Contender("Agno", "agno==3.1.10 openai sqlalchemy aiosqlite greenlet", ON_AIOHTTP),
    "openai_agents": Contender("OpenAI Agents", "openai-agents==0.30.0", ON_AIOHTTP),
    "langgraph": Contender(
        "LangGraph",
        "langgraph==1.3.6 langgraph-swarm langchain-openai langgraph-checkpoint-sqlite",
        ON_AIOHTTP,
    ),
    "pydantic_ai": Contender("Pydantic AI", "pydantic-ai-slim[openai]==2.85.0", ON_AIOHTTP),
    "maf": Contender(
        "MS Agent Framework",
        "agent-framework-core==1.26.0 agent-framework-openai agent-framework-orchestrations",
        ON_AIOHTTP,
    ),
    "adk": Contender("Google ADK", "google-adk==2.17.1 openai", ON_AIOHTTP),
    "strands": Contender("Strands", "strands-agents[openai]==1.72.0", ON_AIOHTTP),
    # Vel's w5 and 10xGraph's w6 each take over a minute of CPU. Add them here to see them.
    "vel": Contender("Vel", "vel-ai==0.6.0", {"": "w1 w2 w3 w4 w7"}),
    "tenx": Contender(
        "10xGraph", "10xgraph[openai,sqlite_checkpoint]==0.10.3", {"": "w1 w3 w4 w5 w7"}, "3.12"
    ),
    "vercel": Contender(
        "Vercel AI SDK", "ai@7.1.21 @ai-sdk/openai@4.0.145 zod@4.6.7", {"": "w1 w3 w4 w5 w7"}, python=None
    ),
}


def is_peer(name: str) -> bool:
    return name not in ("tasuki", "floor")


def is_python_peer(name: str) -> bool:
    return is_peer(name) and CONTENDERS[name].python is not None


def python_of(name: str) -> str:
    return str(HOME / name / "bin/python")


def set_up(name: str) -> None:
    """Install what is missing. Tasuki is always installed afresh, from this checkout."""
    contender = CONTENDERS[name]
    if contender.python is None:
        subprocess.run(
            ["npm", "install", "-s", "--prefix", HOME / name, *contender.packages.split()], check=True
        )
        shutil.copy(Path(__file__).parent / f"peers/{name}.mjs", HOME / name)  # beside what it imports
        return
    install = ("pip", "install", "--compile-bytecode", "-p", python_of(name))
    if not os.path.exists(python_of(name)):
        _uv("venv", "--no-project", "-p", contender.python, HOME / name)
    _uv(*install, *(("--reinstall-package", name, ROOT) if name == "tasuki" else contender.packages.split()))
    if "aiohttp" in contender.variants and not AIOHTTP.exists():
        _uv(*install, "--target", AIOHTTP, "aiohttp")


def _uv(*arguments: object) -> None:
    subprocess.run(["uv", "--quiet", *map(str, arguments)], check=True)


def installed(name: str) -> dict[str, object]:
    """The versions in a contender's environment, and its size without bytecode."""
    if CONTENDERS[name].python is None:
        node = subprocess.run(["node", "--version"], capture_output=True, text=True, check=True).stdout
        wanted = json.loads((HOME / name / "package.json").read_text())["dependencies"]
        versions = {package: version.lstrip("^") for package, version in wanted.items()}
        return {"runtime": f"Node {node.strip()[1:]}", "versions": versions, "size": _size(HOME / name)}
    site = next((HOME / name).glob("lib/*/site-packages"))
    versions = {d.name.lower().replace("_", "-"): d.version for d in distributions(path=[str(site)])}
    named = [package.partition("=")[0].partition("[")[0] for package in CONTENDERS[name].packages.split()]
    named += ["openai"] if is_peer(name) else []
    return {
        "runtime": site.parent.name.replace("python", "Python "),
        "versions": {package: versions[package] for package in named if package in versions},
        "size": _size(site),
    }


def _size(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file() and file.suffix != ".pyc")
