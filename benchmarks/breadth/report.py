"""Compares the two libraries' results, and prints the tables."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field

from benchmarks.breadth import reasons
from benchmarks.breadth.jobs import SIZES, WAYS, Job, Result, agree
from benchmarks.cpu import cpu_name
from benchmarks.report import duration, ratio, table
from tests.test_shared_models import SHARED

Results = dict[str, Result]


def _common_ops() -> set[str]:
    """Those that a call of one of the shared models needs."""
    path = SHARED / "models/ops.tsv"
    rows = [line.split() for line in path.read_text().splitlines()[1:]] if path.exists() else []
    return {op for op, _, needing in rows if int(needing)}


@dataclass
class Comparison:
    jobs: list[Job]
    ours: Results
    theirs: Results
    common: set[str] = field(default_factory=_common_ops)

    def __post_init__(self) -> None:
        found: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
        self.faults, self.impossible = [], defaultdict(list)
        for job in sorted(self.jobs, key=lambda job: (SIZES.index(job.size), WAYS.index(job.way))):
            own, other = self.ours.get(job.key), self.theirs[job.key]
            if other.failure:
                self.impossible[f"on TensorFlow, {other.failure.partition(':')[0]}"].append(job.key)
            elif own.failure or not agree(own.answers, other.answers):
                self.faults.append(f"- {job.key}: {own.failure or 'the answers differ'}")
            else:
                found[job.size, job.way][job.name] = other.seconds / own.seconds
        self.ratios = {group: dict(sorted(each.items(), key=lambda item: item[1])) for group, each in found.items()}
        """For each size and way, the speed-up on each op or model, from the worst."""

    def _marked(self, name: str) -> str:
        return name + " †" * (name in self.common)

    def print_worst(self, rows: int) -> None:
        for (size, way), found in self.ratios.items():
            lines = []
            for name in list(found)[:rows]:
                times = (duration(each[f"{name} {size} {way}"].seconds) for each in (self.ours, self.theirs))
                lines.append([self._marked(name), *times, ratio(found[name])])
            print(f"\n## {size}, {way}\n\n{table(['Name', 'Tensorlet', 'TensorFlow', 'Speed-up'], lines)}")

    def print_gaps(self, untimed: dict[str, str]) -> None:
        gaps, sized = defaultdict(list, self.impossible), {(job.name, job.size) for job in self.jobs}
        for name, reason in untimed.items():
            gaps[reason].append(name)
        if any(size == "large" for _, size in sized):
            gaps["at the large size, as no input can grow"] = sorted(
                name for name, size in sized if size == "small" and (name, "large") not in sized
            )
        print("\n## Not timed\n", *(f"- {why}: {', '.join(names)}" for why, names in gaps.items() if names), sep="\n")
        print("\n## Failed\n", *self.faults or ["Nothing."], sep="\n")

    def print_summary(self) -> None:
        """The two tables of the manual's page on performance."""
        means, slower = [], defaultdict(list)
        for (size, way), found in self.ratios.items():
            under = [name for name, speed_up in found.items() if speed_up < 1]
            counts = len(found), len(under), len(self.common.intersection(under))
            means.append([f"{size}, {way}", ratio(statistics.geometric_mean(found.values())), *map(str, counts)])
            for name in under if way in ("function", "session") and size not in ("model", "tenfold") else ():
                slower[reasons.why_slower(name)].append((found[name], name))
        header = ["Size and way", "Geometric mean", "Timed", "Under 1x", "Of those, †"]
        print(f"\n## {cpu_name()}\n\n{table(header, means)}\n\n† One of the shared models needs this op.\n")
        print("| Under 1x in a graph | Why |\n| --- | --- |")
        for why, cases in sorted(slower.items(), key=lambda item: min(item[1])):
            worst: dict[str, str] = {}
            for speed_up, name in sorted(cases):
                worst.setdefault(name, f"{self._marked(name)} {ratio(speed_up)}")
            print(f"| {', '.join(worst.values())} | {why} |")
