"""The benchmark's command line."""

import argparse
import dataclasses
import importlib.metadata
import json
import os
import sys
from pathlib import Path

from benchmarks import chart, prepare, report, timing
from benchmarks.cases import BASIC_PITCH, CASES, GROUPS, LARGE, PRECISIONS, Case
from benchmarks.cpu import cpu_name, has_flag
from benchmarks.engines import AT_PRECISION

CHOICES = ["large", *GROUPS, *CASES]


def names(text: str) -> list[str]:
    return text.split(",")


def parse_arguments() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Times Tensorlet and its peers.")
    add = parser.add_argument
    add("--work", type=Path, default=Path("build/benchmarks"), help="where built and converted models are kept")
    add("--output", type=Path, help="writes OUTPUT.json, .md and .svg (default: WORK/results-PRECISION-THREADS)")
    add("--precision", choices=PRECISIONS, default="float32", help="of every engine (default: float32)")
    add("--models", type=names, help=f"comma-separated, from: {', '.join(CHOICES)} (default: all, or large if narrow)")
    add("--engines", type=names, help="comma-separated (default: all that have the precision)")
    add("--threads", type=int, default=cores, help="cores for each engine (default: all)")
    add("--rounds", type=int, default=5, help="turns for each engine on each model (default: 5)")
    add("--turn-seconds", type=float, default=0.3, help="the timed part of a turn (default: 0.3)")
    add("--prepare", action="store_true", help="only build and convert the models")
    add("--requantise", action="store_true", help="make Tensorlet's int8 models again")
    options = parser.parse_args()
    engines = list(AT_PRECISION[options.precision])
    options.is_timed = options.precision != "bfloat16" or has_flag("avx512_bf16")
    options.engines = options.engines or (engines if options.is_timed else ["tensorlet"])
    options.models = options.models or (list(CASES) if options.precision == "float32" else LARGE)
    for given, known in ((options.models, CHOICES), (options.engines, engines)):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"{', '.join(unknown)} is not one of {', '.join(known)}")
    if options.rounds < 1 or not 1 <= options.threads <= cores:
        parser.error(f"--rounds must be at least 1, and --threads from 1 to {cores}")
    options.cores = cores
    return options


def versions(engines: list[str], precision: str) -> dict[str, str]:
    packages = [AT_PRECISION[precision][engine].package for engine in engines]
    try:
        return {package: importlib.metadata.version(package) for package in packages}
    except importlib.metadata.PackageNotFoundError as error:
        sys.exit(f"{error.name} is not installed. See benchmarks/README.md, or leave it out with --engines.")


def chosen_cases(wanted: list[str], precision: str) -> list[Case]:
    wanted = wanted + LARGE * ("large" in wanted)
    cases = [case for case in CASES.values() if case.name in wanted or case.group in wanted]
    if precision != "float32" and (unfit := [case.name for case in cases if case.group in ("features", "open")]):
        sys.exit(f"Only float32 is measured for {', '.join(unfit)}")
    if CASES["basic_pitch"] in cases and not BASIC_PITCH.exists():
        print(f"basic_pitch: left out, as there is no {BASIC_PITCH}", file=sys.stderr)
        cases.remove(CASES["basic_pitch"])
    return cases


def write(run: report.Record, stem: Path) -> None:
    run["speedups"] = {model["name"]: report.speedups(model) for model in run["models"]}
    run["geometric_means"] = {name: report.geometric_means(of) for name, of in report.by_group(run["models"]).items()}
    stem.parent.mkdir(parents=True, exist_ok=True)
    contents = {"json": json.dumps(run, indent=1), "md": report.markdown(run)}
    for suffix, content in (contents | ({"svg": chart.svg(run)} if run["is_timed"] else {})).items():
        Path(f"{stem}.{suffix}").write_text(content, encoding="utf-8")


def main() -> int:
    options = parse_arguments()
    work = options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    rounds = options.rounds if options.is_timed else 1
    settings = timing.Settings(options.threads, rounds, options.turn_seconds, options.precision)
    run = {"cpu": cpu_name(), "cores": options.cores, "is_timed": options.is_timed, **dataclasses.asdict(settings)}
    run |= {"versions": versions(options.engines, options.precision), "models": []}

    entries, cases = [], chosen_cases(options.models, options.precision)
    for case in cases if options.requantise else []:
        prepare.forget(work / case.name, "int8_saved_model")
    for case in cases:
        prepare.build(case, work)
        folder = work / case.name
        counted = prepare.convert(folder, "multiply_adds.txt") is None
        multiply_adds = int((folder / "multiply_adds.txt").read_text()) if counted else None
        if results := timing.contenders(case, folder, options.engines, options.precision):
            entries.append((case, multiply_adds, results))
    if options.prepare:
        return 0

    timing.warm_imports(options.engines, options.precision)
    stem = options.output or work / f"results-{options.precision}-{options.threads}"
    for case, multiply_adds, results in entries:
        timing.measure(case, work / case.name, results, settings)
        model = {"name": case.name, "precision": options.precision, "multiply_adds": multiply_adds}
        model["results"] = list(map(dataclasses.asdict, results))
        cells = (f"{engine} {report.cell(model, engine, 'seconds', report.duration)}" for engine in options.engines)
        print(f"{case.name}: {', '.join(cells)}", file=sys.stderr)
        run["models"].append(model)
        write(run, stem)
    print(report.markdown(run))
    print(f"Wrote {stem}.*", file=sys.stderr)
    return int(any(result.failure for _, _, results in entries for result in results if result.engine == "tensorlet"))


if __name__ == "__main__":
    sys.exit(main())
