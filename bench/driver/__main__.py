"""See scripts/dev/bench.sh, which builds what this runs."""

import argparse
import json
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from .contest import Contest, Goal, by_contest
from .goals import GOALS
from .release import BESIDE_RELEASE
from .rig import Failure, Rig, say
from .wide import WIDE


def parse() -> tuple[argparse.Namespace, list[Goal]]:
    parser = argparse.ArgumentParser(prog="./dev bench", add_help=False)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--servers", type=Path)
    options = parser.parse_intermixed_args()
    if options.runs < 1 or options.scale <= 0:
        parser.error("--runs and --scale must be above 0")

    goals = [] if options.names else GOALS + BESIDE_RELEASE
    known = GOALS + BESIDE_RELEASE + WIDE
    for name in options.names:
        matches = WIDE if name == "wide" else [g for g in known if fnmatch(g.name, name)]
        if not matches:
            parser.error(f"there is no '{name}', only: " + " ".join(g.name for g in known))
        goals += [goal for goal in matches if goal not in goals]
    return options, goals


def describe(result: dict[str, Any]) -> str:
    line = f"{result['goal']:36} txbox {result['ours']:g} {result['figure']}"
    if result["ratio"] is not None:
        low, high = result["spread"]
        line += f", {result['peer']} {result['theirs']:g}: {result['ratio']} ({low} to {high})"
    if result["target"] is not None:
        verdict = "meets" if result["ratio"] >= result["target"] else "MISSES"
        line += f", {verdict} {result['target']}"
    return line


def main() -> int:
    options, goals = parse()
    rig, status = Rig(options.servers.resolve()), 0
    for name in sorted({each.needs for goal in goals for each in goal.entrants if each.needs}):
        say(f"Building {name}")
        if subprocess.call(["bench/build.sh", name], stdout=sys.stderr) != 0:
            return 1
    with rig.cleanup:
        for together in by_contest(goals):
            try:
                for result in Contest(together, rig, options.scale).hold(options.runs):
                    print(json.dumps(result) if options.json else describe(result), flush=True)
            except Failure as failure:
                say(f"  failed: {failure}")
                status = 1
    return status


sys.exit(main())
