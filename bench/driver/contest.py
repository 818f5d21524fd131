"""Running entrants in turn, and comparing them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any

from .rig import Figures, Load, Rig, Settings, say

SMALLEST_COUNT = 20


@dataclass(frozen=True, eq=False)
class Entrant:
    """With several variants, each has a trial run and the best one competes. A variant with a
    `count` is tried on so few messages, because it is slow. `needs` is for bench/build.sh."""

    name: str
    run: Callable[[Rig, Load, Settings], Figures]
    load: Load
    variants: Sequence[Settings] = ({},)
    needs: str | None = None


@dataclass(frozen=True)
class Goal:
    """The ratio of `ours` to the best of the peers, such that higher is better."""

    name: str
    ours: Entrant
    peers: Sequence[Entrant] = ()
    target: float | None = None
    figure: str = "per_second"

    @property
    def entrants(self) -> tuple[Entrant, ...]:
        return (self.ours, *self.peers)

    def merit(self, value: float) -> float:
        return value if self.figure == "per_second" else 1 / max(value, 1e-9)


def rounded(value: float) -> float:
    return float(f"{value:.4g}")


def by_contest(goals: Iterable[Goal]) -> list[list[Goal]]:
    contests: list[list[Goal]] = []
    for goal in goals:
        for contest in contests:
            if any(set(goal.entrants) & set(other.entrants) for other in contest):
                contest.append(goal)
                break
        else:
            contests.append([goal])
    return contests


class Contest:
    """Goals that have an entrant in common, and so share their runs."""

    def __init__(self, goals: Sequence[Goal], rig: Rig, scale: float) -> None:
        self.goals, self.rig, self.scale = goals, rig, scale
        self.runs: dict[Entrant, list[Figures]] = {
            entrant: [] for goal in goals for entrant in goal.entrants}
        self.trials: dict[Entrant, list[tuple[Settings, float]]] = {}

    def run(self, entrant: Entrant, variant: Settings, purpose: str) -> Figures:
        settings = dict(variant)
        count = max(int(settings.pop("count", entrant.load.count) * self.scale), SMALLEST_COUNT)
        load = replace(entrant.load, count=count,
                       old_claims=int(entrant.load.old_claims * self.scale))
        figures = entrant.run(self.rig, load, settings)
        shown = " ".join(f"{name}={rounded(value):g}" for name, value in figures.items())
        say(f"  {purpose} {entrant.name}: {shown} {settings or ''}")
        return figures

    def best_variant(self, entrant: Entrant) -> Settings:
        goal = self.goals[0]
        if len(entrant.variants) == 1:
            return entrant.variants[0]
        self.trials[entrant] = [(variant, rounded(self.run(entrant, variant, "trial")[goal.figure]))
                                for variant in entrant.variants]
        return max(self.trials[entrant], key=lambda trial: goal.merit(trial[1]))[0]

    def hold(self, rounds: int) -> Iterator[dict[str, Any]]:
        say(", ".join(goal.name for goal in self.goals))
        chosen = {entrant: self.best_variant(entrant) for entrant in self.runs}
        for number in range(1, rounds + 1):
            for entrant, runs in self.runs.items():
                runs.append(self.run(entrant, chosen[entrant], f"run {number}"))
        return map(self.result, self.goals)

    def values(self, entrant: Entrant, figure: str) -> list[float]:
        return [rounded(figures[figure]) for figures in self.runs[entrant]]

    def details(self, entrant: Entrant, figure: str) -> dict[str, Any]:
        medians = {name: median(self.values(entrant, name)) for name in self.runs[entrant][0]}
        return {"runs": self.values(entrant, figure), "medians": medians,
                "trials": self.trials.get(entrant, [])}

    def result(self, goal: Goal) -> dict[str, Any]:
        ours = self.values(goal.ours, goal.figure)
        result: dict[str, Any] = {"goal": goal.name, "ratio": None, "target": goal.target,
                                  "figure": goal.figure, "ours": median(ours)}
        if goal.peers:
            best = max(goal.peers, key=lambda r: goal.merit(median(self.values(r, goal.figure))))
            theirs = self.values(best, goal.figure)
            ratios = [goal.merit(a) / goal.merit(b) for a, b in zip(ours, theirs)]
            result |= {"ratio": rounded(median(ratios)), "peer": best.name,
                       "theirs": median(theirs),
                       "spread": [rounded(min(ratios)), rounded(max(ratios))]}
        return result | {"entrants": {entrant.name: self.details(entrant, goal.figure)
                                      for entrant in goal.entrants}}
