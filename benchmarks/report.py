"""Markdown tables from a run's results, in the form in which they are written as JSON."""

import statistics
from collections.abc import Callable
from typing import Any

from benchmarks.cases import CALLS_PER_LENGTH, CASES, GROUPS, LARGE, LONGEST
from benchmarks.engines import AT_PRECISION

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
    if ours is None:
        return {}
    ratios = {engine: seconds / ours for engine, seconds in times.items()}
    peers = [ratio for engine, ratio in ratios.items() if AT_PRECISION[model["precision"]][engine].is_peer]
    if tensorflows := [ratios[engine] for engine in ("tensorflow", "xla") if engine in ratios]:
        ratios["faster_tensorflow"] = min(tensorflows)
    return ratios | ({"fastest_peer": min(peers)} if peers else {})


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


def engines_in(models: list[Record]) -> dict[str, str]:
    """With their titles."""
    present = {result["engine"] for model in models for result in model["results"]}
    return {name: engine.title for name, engine in AT_PRECISION[models[0]["precision"]].items() if name in present}


def latency_table(models: list[Record]) -> str:
    engines = engines_in(models)
    columns = {"faster_tensorflow": "vs faster TensorFlow", "fastest_peer": "vs fastest peer"}
    if "tensorflow" not in engines and "xla" not in engines:
        del columns["faster_tensorflow"]
    elif set(engines) <= {"tensorlet", "tensorflow"}:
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
    return table(["Model", "Multiply-adds", *engines.values(), *columns.values()], rows)


def cache_table(models: list[Record], key: str, show: Callable[[float], str]) -> str:
    """A table of a figure that Tensorlet has twice: with an empty cache and with a warm one."""
    columns = {}
    for engine, title in engines_in(models).items():
        if engine == "tensorlet":
            columns["Tensorlet, empty cache"] = (engine, f"empty_cache_{key}")
            columns["Tensorlet, warm cache"] = (engine, key)
        else:
            columns[title] = (engine, key)
    rows = [[CASES[m["name"]].title, *(cell(m, *column, show) for column in columns.values())] for m in models]
    return table(["Model", *columns], rows)


def error_table(models: list[Record]) -> str:
    engines = engines_in(models)
    rows = [[CASES[m["name"]].title, *(cell(m, e, "error", "{:.1e}".format) for e in engines)] for m in models]
    return table(["Model", *engines.values()], rows)


def quality_table(models: list[Record], is_timed: bool) -> str:
    """A row for each route of each narrow engine."""
    shown = {
        "error": "error {:.2%}",
        "labels_kept": "{:.1%} of labels",
        "least_cosine": "least cosine {:.4f}",
        "mean_cosine": "mean {:.4f}",
        "least_centred_cosine": "least centred cosine {:.4f}",
        "mean_centred_cosine": "mean {:.4f}",
        "tokens_until_first_change": "the first {:.1f} tokens stay",
    }
    rows = [
        [
            CASES[model["name"]].title,
            f"{engines_in([model])[result['engine']]} (`{result['file']}`)",
            duration(result["seconds"]) if is_timed else ABSENT,
            ", ".join(shown[key].format(value) for key, value in result["quality"].items()),
        ]
        for model in models
        for result in model["results"]
        if result["quality"]
    ]
    return table(["Model", "Route", "Time", "Against float32"], rows)


def open_length_table(model: Record) -> str:
    rows = []
    for engine, best in best_routes(model["results"]).items():
        if best["failure"]:
            figures = [best["failure"], ABSENT, ABSENT, ABSENT]
        else:
            resident = best["bytes_every_100_calls"]
            figures = [duration(best["seconds"]), *map(megabytes, (resident[0], resident[-1], best["peak_bytes"]))]
        rows.append([engines_in([model])[engine], *figures])
    return table(["Engine", "Total time", "Memory after 100 calls", "At the end", "Peak"], rows)


def failures(models: list[Record]) -> list[str]:
    return [
        f"- {CASES[model['name']].title}, {engines_in([model])[result['engine']]} (`{result['file']}`): "
        f"{result['failure']}: `{result['detail'].replace('`', '')}`"
        for model in models
        for result in model["results"]
        if result["failure"]
    ]


def conditions(run: Record) -> str:
    return f"{run['cpu']}, {run['threads']} of {run['cores']} cores, {run['precision']}"


def markdown(run: Record) -> str:
    versions = ", ".join(f"{package} {version}" for package, version in run["versions"].items())
    parts = [f"{conditions(run)}, median of {run['rounds']} rounds. {versions}."]
    groups = by_group(run["models"])
    open_length = groups.pop("open", [])
    if not run["is_timed"]:
        parts += ["This processor has no bfloat16 products. Plain code stood in for them, so nothing was timed."]
    for group, models in groups.items() if run["is_timed"] else []:
        parts += [f"### Latency: {GROUPS[group].lower()}", latency_table(models)]
    timed = [model for models in groups.values() for model in models]
    large = [m for m in timed if m["name"] in LARGE and CASES[m["name"]].converts and "fastest_peer" in speedups(m)]
    if len(large) > 1 and run["is_timed"]:
        ratios = [speedups(model)["fastest_peer"] for model in large]
        summary = f"at least {ratio(min(ratios))}, and {ratio(statistics.geometric_mean(ratios))} on the geometric mean"
        parts += [f"Against the fastest peer on each of {len(large)} large models: {summary}."]
    if run["precision"] != "float32":
        parts += ["### Answers on the test rows", quality_table(timed, run["is_timed"])]
    elif timed:
        parts += ["### Largest error, as a share of the largest output", error_table(timed)]
        parts += ["### Process start to first answer", cache_table(timed, "first_answer_seconds", duration)]
        parts += ["### Peak memory", cache_table(timed, "peak_bytes", megabytes)]
    for model in open_length:
        calls = f"{CALLS_PER_LENGTH} calls at each of 1 to {LONGEST} tokens, shuffled, with compilation included"
        parts += [f"### {CASES[model['name']].title}", f"{calls}.", open_length_table(model)]
    if lines := failures(run["models"]):
        parts += ["### Routes that did not count", "\n".join(lines)]
    return "\n\n".join(parts) + "\n"
