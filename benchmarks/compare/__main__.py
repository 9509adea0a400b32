"""Tasuki beside other frameworks. From the repository's root: python -m benchmarks.compare

It installs each contender with uv or npm, under BENCH_HOME, runs everything, and rewrites results.json,
the chart and the figures in docs/performance.md. A part of it only prints, because only ratios from one run
count. The exit status is 1 if a target is missed.
"""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from . import chart, contenders, driver, figures, page
from .contenders import CONTENDERS, ROOT, WORKLOADS

RESULTS = Path(__file__).with_name("results.json")
PAGE = ROOT / "docs/performance.md"
CHART = ROOT / "docs/images/performance.svg"


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.compare", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, help="only these contenders")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS.split(), help="only these workloads")
    parser.add_argument("--passes", type=int, default=3, choices=range(1, 26), metavar="N")
    parser.add_argument("--redraw", action="store_true", help="rewrite the page from results.json, and stop")
    return parser.parse_args()


def scaling() -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "scaling.json")
        subprocess.run([sys.executable, ROOT / "benchmarks/scaling.py", "--json", output], check=True)
        return json.loads(output.read_text())


def machine() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return {
        "date": time.strftime("%Y-%m-%d"),
        "processor": model[1] if model else platform.machine(),
        "cores": os.cpu_count(),
        "system": platform.system(),
        "load": round(os.getloadavg()[0], 1),
    }


def compare(names: list[str], workloads: list[str], passes: int) -> dict[str, Any]:
    if not shutil.which("uv"):
        sys.exit("The contenders are installed with uv. Install it first: pip install uv")
    for name in names:
        contenders.set_up(name)
    environments = {name: contenders.installed(name) for name in names}
    samples, failed = driver.measure(list(driver.jobs(names, workloads, passes)), 1, here=False)
    for name, variants in samples.items():
        size = environments[name].pop("size")
        if name != "floor":
            variants.setdefault("", {})["installed"] = [size]
    return {"environments": environments, "samples": samples, "failed": failed}


def redraw() -> None:
    results = json.loads(RESULTS.read_text())
    PAGE.write_text(page.filled(PAGE.read_text("utf-8"), results), "utf-8")
    CHART.write_text(chart.draw(results["samples"]), "utf-8")


def report(results: dict[str, Any]) -> None:
    samples = results["samples"]
    for part in (page.everyone(samples), page.headline(samples), page.apis(samples)):
        if part.count("\n") > 1:
            print(f"\n{part}")
    print(f"\n{page.failures(results['failed'])}")
    if missed := figures.misses(samples):
        sys.exit(f"\nMissed: {'; '.join(missed)}")


def main(options: argparse.Namespace) -> None:
    workloads = options.workloads or WORKLOADS.split()
    if options.redraw:
        return redraw()
    setting, started = machine(), time.monotonic()
    results = compare(options.only or list(CONTENDERS), workloads, options.passes)
    if not (options.only or options.workloads):
        results |= scaling()
        setting |= {"passes": options.passes, "minutes": round((time.monotonic() - started) / 60, 1)}
        RESULTS.write_text(json.dumps({"setting": setting, **results}, indent=1, ensure_ascii=True) + "\n")
        redraw()
    return report(results)


if __name__ == "__main__":
    main(arguments())
