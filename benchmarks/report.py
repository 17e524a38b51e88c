"""Markdown tables from a run's results, in the form in which they are written as JSON."""

import statistics
from collections.abc import Callable
from typing import Any

from benchmarks.cases import CALLS_PER_LENGTH, CASES, GROUPS, LONGEST
from benchmarks.engines import ENGINES

Record = dict[str, Any]
ABSENT = "-"


def best_routes(results: list[Record]) -> dict[str, Record]:
    """Each engine's fastest route that gave the right answers, or else its first failure."""
    best: dict[str, Record] = {}
    for result in sorted(results, key=lambda result: float("inf") if result["failure"] else result["seconds"]):
        best.setdefault(result["engine"], result)
    return best


def latencies(model: Record) -> dict[str, float]:
    return {engine: best["seconds"] for engine, best in best_routes(model["results"]).items() if not best["failure"]}


def speedups(model: Record) -> dict[str, float]:
    """How many times faster Tensorlet is than each peer, the faster TensorFlow and the fastest peer."""
    times = latencies(model)
    ours = times.pop("tensorlet", None)
    if ours is None or not times:
        return {}
    ratios = {engine: seconds / ours for engine, seconds in times.items()}
    if tensorflows := [ratios[engine] for engine in ("tensorflow", "xla") if engine in ratios]:
        ratios["faster_tensorflow"] = min(tensorflows)
    return ratios | {"fastest_peer": min(ratios.values())}


def geometric_means(models: list[Record]) -> dict[str, float]:
    """The mean of each speed-up that every one of the models has."""
    ratios = [speedups(model) for model in models]
    shared = [key for key in ratios[0] if all(key in each for each in ratios)]
    return {key: statistics.geometric_mean(each[key] for each in ratios) for key in shared}


def by_group(models: list[Record]) -> dict[str, list[Record]]:
    groups = {group: [model for model in models if CASES[model["name"]].group == group] for group in GROUPS}
    return {group: members for group, members in groups.items() if members}


def digits(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.95 else f"{number:#.3g}"


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{digits(seconds * scale)} {unit}"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def count(number: int | None) -> str:
    if number is None:
        return ABSENT
    unit, scale = next((pair for pair in (("T", 1e12), ("G", 1e9), ("M", 1e6)) if number >= pair[1]), ("k", 1e3))
    return f"{digits(number / scale)} {unit}"


def ratio(value: float | None) -> str:
    return ABSENT if value is None else f"{value:.2f}x"


def table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def cell(model: Record, engine: str, key: str, show: Callable[[float], str]) -> str:
    best = best_routes(model["results"]).get(engine)
    return ABSENT if best is None else best["failure"] or show(best[key])


def engines_in(models: list[Record]) -> list[str]:
    present = {result["engine"] for model in models for result in model["results"]}
    return [engine for engine in ENGINES if engine in present]


def latency_table(models: list[Record]) -> str:
    engines = engines_in(models)
    columns = {"faster_tensorflow": "vs faster TensorFlow", "fastest_peer": "vs fastest peer"}
    if set(engines) <= {"tensorlet", "tensorflow"}:
        columns = {"tensorflow": "vs TensorFlow"}
    rows = []
    for model in models:
        times, ratios = latencies(model), speedups(model)
        cells = {engine: cell(model, engine, "seconds", duration) for engine in engines}
        if times:
            winner = min(times, key=times.__getitem__)
            cells[winner] = f"**{cells[winner]}**"
        title = CASES[model["name"]].title
        rows.append([title, count(model["multiply_adds"]), *cells.values(), *(ratio(ratios.get(c)) for c in columns)])
    if len(models) > 1 and (means := geometric_means(models)):
        rows.append(["Speed-up, geometric mean", "", *(ratio(means.get(key)) for key in [*engines, *columns])])
    return table(["Model", "Multiply-adds", *(ENGINES[engine].title for engine in engines), *columns.values()], rows)


def cache_table(models: list[Record], key: str, show: Callable[[float], str]) -> str:
    """A table of a figure that Tensorlet has twice: with an empty cache and with a warm one."""
    columns = {}
    for engine in engines_in(models):
        if engine == "tensorlet":
            columns["Tensorlet, empty cache"] = (engine, f"empty_cache_{key}")
            columns["Tensorlet, warm cache"] = (engine, key)
        else:
            columns[ENGINES[engine].title] = (engine, key)
    rows = [[CASES[m["name"]].title, *(cell(m, *column, show) for column in columns.values())] for m in models]
    return table(["Model", *columns], rows)


def open_length_table(model: Record) -> str:
    rows = []
    for engine, best in best_routes(model["results"]).items():
        if best["failure"]:
            figures = [best["failure"], ABSENT, ABSENT, ABSENT]
        else:
            resident = best["bytes_every_100_calls"]
            figures = [duration(best["seconds"]), *map(megabytes, (resident[0], resident[-1], best["peak_bytes"]))]
        rows.append([ENGINES[engine].title, *figures])
    return table(["Engine", "Total time", "Memory after 100 calls", "At the end", "Peak"], rows)


def failures(models: list[Record]) -> list[str]:
    return [
        f"- {CASES[model['name']].title}, {ENGINES[result['engine']].title} (`{result['file']}`): "
        f"{result['failure']}: `{result['detail'].replace('`', '')}`"
        for model in models
        for result in model["results"]
        if result["failure"]
    ]


def conditions(run: Record) -> str:
    return f"{run['cpu']}, {run['threads']} of {run['cores']} cores, float32"


def markdown(run: Record) -> str:
    versions = ", ".join(f"{package} {version}" for package, version in run["versions"].items())
    parts = [f"{conditions(run)}, median of {run['rounds']} rounds. {versions}."]
    groups = by_group(run["models"])
    open_length = groups.pop("open", [])
    for group, models in groups.items():
        parts += [f"### Latency: {GROUPS[group].lower()}", latency_table(models)]
    if timed := [model for models in groups.values() for model in models]:
        parts += ["### Process start to first answer", cache_table(timed, "first_answer_seconds", duration)]
        parts += ["### Peak memory", cache_table(timed, "peak_bytes", megabytes)]
    for model in open_length:
        calls = f"{CALLS_PER_LENGTH} calls at each of 1 to {LONGEST} tokens, shuffled, with compilation included"
        parts += [f"### {CASES[model['name']].title}", f"{calls}.", open_length_table(model)]
    if lines := failures(run["models"]):
        parts += ["### Routes that did not count", "\n".join(lines)]
    return "\n\n".join(parts) + "\n"
