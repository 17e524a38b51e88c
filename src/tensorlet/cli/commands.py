"""The subcommands and their options. Nothing heavy is imported until one runs, so that help comes at once."""

from __future__ import annotations

from typing import Annotated

import typer
from typer import Argument, Option

import tensorlet
from tensorlet.cli.serve import ServeCommand, serve
from tensorlet.cli.terminal import CommandError, emit, reporting_errors

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Model = Annotated[str, Argument(metavar="MODEL", help="A SavedModel, frozen graph or Keras file, or its folder.")]
Inputs = Annotated[
    list[str] | None,
    Option(
        "--input",
        "-i",
        metavar="NAME=VALUE",
        help="A .npy, .npz or .json file, inline JSON, or for a string input its text or @FILE. Repeatable. "
        "Without NAME=, a .npz file or JSON object gives several inputs by name.",
    ),
]
Shapes = Annotated[
    list[str] | None,
    Option("--shape", metavar="NAME=SIZES", help="The shape of an input to make up, as in x=8,224,224,3. Repeatable."),
]
Signature = Annotated[
    str | None, Option("--signature", "-s", metavar="NAME", help="The signature of a SavedModel to use.")
]
Fetches = Annotated[
    list[str] | None,
    Option("--fetch", metavar="TENSOR", help="A tensor of a frozen graph. Repeatable; by default, its likely outputs."),
]
Tags = Annotated[str | None, Option("--tags", metavar="TAG,TAG", help="The meta graph of a SavedModel to load.")]
AllowedPaths = Annotated[
    list[str] | None,
    Option("--allow-path", metavar="PATH", help="Let the model's ops read and write here too. Repeatable."),
]
Unsafe = Annotated[bool, Option("--unsafe", help="Let a Keras file run its own code, and read other files.")]
NoCompile = Annotated[bool, Option("--no-compile", help="Run every op on NumPy.")]
Threads = Annotated[int, Option("--threads", min=0, metavar="N", help="Threads for compiled code; 0 is automatic.")]
Precision = Annotated[
    str | None,
    Option("--precision", metavar="TYPE", help="bfloat16 lets products be rounded to it, if that is quicker."),
]
Device = Annotated[str | None, Option("--device", metavar="NAME", help="Where to run, such as GPU:0.")]
Columns = Annotated[
    list[str] | None,
    Option("--column", "-c", metavar="INPUT=A,B", help="The columns, or patterns, that make an input. Repeatable."),
]
PixelRange = Annotated[
    str | None, Option("--pixel-range", metavar="LOW,HIGH", help="What the model takes for black and white.")
]
ImageSize = Annotated[
    str | None, Option("--image-size", metavar="H,W", help="Resize images to this; by default the model's size.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"tensorlet {tensorlet.__version__}")
        raise typer.Exit


@app.callback()
def _tensorlet(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Runs TensorFlow models as native code, without TensorFlow."""


@app.command()
def run(
    model: Model,
    inputs: Inputs = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE.npz", help="Write the outputs, under their names.")
    ] = None,
    signature: Signature = None,
    fetches: Fetches = None,
    tags: Tags = None,
    allowed: AllowedPaths = None,
    unsafe: Unsafe = False,
    no_compile: NoCompile = False,
    precision: Precision = None,
    threads: Threads = 0,
    device: Device = None,
    timeout: Annotated[
        float | None, Option("--timeout", min=0, metavar="SECONDS", help="Give up if loading and running take longer.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run a model once, and print or save its outputs."""
    with reporting_errors(as_json):
        from tensorlet.cli import run, targets

        run.check_destination(output)
        with tensorlet.timeout(timeout):
            opened = targets.open_model(model, tags, allowed, unsafe, no_compile, threads, device, precision=precision)
            outputs = run.compute(targets.choose(opened, signature, fetches), inputs or [], output)
        emit(run.report(outputs, output, whole=as_json), run.render, as_json)


@app.command()
def show(
    model: Annotated[str, Argument(metavar="MODEL", help="A SavedModel, frozen graph, Keras file or checkpoint.")],
    signature: Signature = None,
    tags: Tags = None,
    allowed: AllowedPaths = None,
    unsafe: Unsafe = False,
    as_json: Json = False,
    graph: Annotated[str | None, Option("--graph", metavar="FILE.svg", help="Draw the model instead.")] = None,
    depth: Annotated[
        int | None, Option("--depth", min=1, metavar="N", help="Levels of scopes to draw; by default, as many as fit.")
    ] = None,
    opened: Annotated[
        list[str] | None, Option("--open", metavar="SCOPE", help="Draw what is inside this box. Repeatable.")
    ] = None,
    fetches: Fetches = None,
) -> None:
    """Show a model's signatures, dtypes, shapes and size, or draw its graph."""
    with reporting_errors(as_json):
        from tensorlet.cli import show, targets

        if graph is None and (depth or opened or fetches):
            raise CommandError("--depth, --open and --fetch are for --graph, which is not given.")
        loaded = targets.open_model(model, tags, allowed, unsafe, no_compile=True)
        if graph is None:
            emit(show.report(loaded, signature), show.render, as_json)
            return
        from tensorlet.cli import draw

        emit(draw.report(targets.choose(loaded, signature, fetches), graph, depth, opened or []), draw.render, as_json)


@app.command()
def check(
    model: Model,
    signature: Signature = None,
    fetches: Fetches = None,
    feeds: Annotated[
        list[str] | None,
        Option("--feed", metavar="TENSOR", help="An inner tensor of a frozen graph that you will feed. Repeatable."),
    ] = None,
    tags: Tags = None,
    allowed: AllowedPaths = None,
    unsafe: Unsafe = False,
    as_json: Json = False,
) -> None:
    """List all that a model needs and Tensorlet lacks.

    The exit status is 1 if any op, attr or dtype is missing.
    """
    with reporting_errors(as_json):
        from tensorlet.cli import check, targets

        found = check.report(
            targets.open_model(model, tags, allowed, unsafe, no_compile=True), signature, fetches, feeds
        )
        emit(found, check.render, as_json)
    raise typer.Exit(0 if found["ok"] else 1)


@app.command()
def explain(
    model: Model,
    inputs: Inputs = None,
    shapes: Shapes = None,
    signature: Signature = None,
    fetches: Fetches = None,
    tags: Tags = None,
    allowed: AllowedPaths = None,
    unsafe: Unsafe = False,
    no_compile: NoCompile = False,
    precision: Precision = None,
    threads: Threads = 0,
    device: Device = None,
    everything: Annotated[bool, Option("--all", help="List every step and kernel too.")] = False,
    as_json: Json = False,
) -> None:
    """Show what is compiled, what is not, and where time goes.

    Inputs that are not given are made up.
    """
    with reporting_errors(as_json):
        from tensorlet.cli import explain, targets

        opened = targets.open_model(model, tags, allowed, unsafe, no_compile, threads, device, precision=precision)
        target = targets.choose(opened, signature, fetches)
        found = explain.report(target, inputs or [], shapes or [])
        emit(found, lambda report: explain.render(report, everything), as_json)


@app.command()
def bench(
    model: Model,
    inputs: Inputs = None,
    shapes: Shapes = None,
    seconds: Annotated[float, Option("--seconds", min=0, metavar="S", help="How long to keep calling.")] = 2.0,
    runs: Annotated[int | None, Option("--runs", min=1, metavar="N", help="Time this many calls instead.")] = None,
    signature: Signature = None,
    fetches: Fetches = None,
    tags: Tags = None,
    allowed: AllowedPaths = None,
    unsafe: Unsafe = False,
    no_compile: NoCompile = False,
    precision: Precision = None,
    threads: Threads = 0,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Time loading, the first call and later calls.

    Inputs that are not given are made up.
    """
    with reporting_errors(as_json):
        from tensorlet.cli import bench, targets

        def load() -> targets.Target:
            opened = targets.open_model(model, tags, allowed, unsafe, no_compile, threads, device, precision=precision)
            return targets.choose(opened, signature, fetches)

        emit(bench.report(load, inputs or [], shapes or [], seconds, runs), bench.render, as_json)


@app.command("compile")
def compile_model(
    model: Model,
    inputs: Inputs = None,
    shapes: Shapes = None,
    signature: Signature = None,
    fetches: Fetches = None,
    tags: Tags = None,
    allowed: AllowedPaths = None,
    unsafe: Unsafe = False,
    precision: Precision = None,
    threads: Threads = 0,
    as_json: Json = False,
) -> None:
    """Fill the compile cache, so that later processes need not compile.

    It compiles for all the sizes that the inputs leave open. Inputs or shapes that are given get their own code too.
    """
    with reporting_errors(as_json):
        from tensorlet.cli import compiling, targets

        opened = targets.open_model(model, tags, allowed, unsafe, False, threads, precision=precision)
        emit(compiling.report(opened, signature, fetches, inputs or [], shapes or []), compiling.render, as_json)


@app.command()
def export(
    model: Model,
    name: Annotated[str, Option("--name", metavar="NAME", help="For libNAME.so, NAME.h and NAME_run.")],
    output: Annotated[str, Option("--output", "-o", metavar="DIR", help="The folder for lib/ and include/.")],
    inputs: Inputs = None,
    shapes: Shapes = None,
    signatures: Annotated[
        list[str] | None,
        Option("--signature", "-s", metavar="NAME", help="A signature to export. Repeatable; by default, all."),
    ] = None,
    fetches: Fetches = None,
    instruction_sets: Annotated[
        list[str] | None,
        Option("--isa", metavar="SET,SET", help="Such as avx512, avx2 and baseline; by default, all that can help."),
    ] = None,
    tags: Tags = None,
    allowed: AllowedPaths = None,
    unsafe: Unsafe = False,
    precision: Precision = None,
    threads: Annotated[
        int, Option("--threads", min=0, metavar="N", help="The threads to tune for; 0 is this machine's.")
    ] = 0,
    as_json: Json = False,
) -> None:
    """Compile a model into a C library that needs no Python.

    It takes all the sizes that the inputs leave open. Inputs or shapes that are given get their own code too.
    """
    with reporting_errors(as_json):
        from tensorlet.cli import exporting, targets

        folder = exporting.destination(name, output)
        opened = targets.open_model(model, tags, allowed, unsafe, False, threads, precision=precision)
        choices = [each or [] for each in (signatures, fetches, inputs, shapes, instruction_sets)]
        emit(exporting.report(opened, name, folder, *choices), exporting.render, as_json)


@app.command()
def verify(
    model: Model,
    inputs: Inputs = None,
    shapes: Shapes = None,
    python: Annotated[
        str | None, Option("--python", metavar="PATH", help="A Python, or its environment, that has TensorFlow.")
    ] = None,
    rtol: Annotated[
        float | None, Option("--rtol", min=0, metavar="X", help="The relative tolerance; by default, by dtype.")
    ] = None,
    atol: Annotated[
        float | None, Option("--atol", min=0, metavar="X", help="The absolute tolerance; by default, by dtype.")
    ] = None,
    signature: Signature = None,
    fetches: Fetches = None,
    tags: Tags = None,
    allowed: AllowedPaths = None,
    unsafe: Unsafe = False,
    no_compile: NoCompile = False,
    threads: Threads = 0,
    as_json: Json = False,
) -> None:
    """Compare a model's outputs with TensorFlow's, and find the first node that departs.

    Inputs that are not given are made up. The exit status is 1 if the outputs differ.
    """
    with reporting_errors(as_json):
        from tensorlet.cli import targets, verify

        def load() -> targets.Target:
            return targets.choose(
                targets.open_model(model, tags, allowed, unsafe, no_compile, threads), signature, fetches
            )

        found = verify.report(load, inputs or [], shapes or [], python, rtol, atol, not unsafe)
        emit(found, verify.render, as_json)
    raise typer.Exit(0 if found["ok"] else 1)


@app.command()
def freeze(
    model: Annotated[str, Argument(metavar="MODEL", help="A SavedModel or Keras file.")],
    output: Annotated[str, Option("--output", "-o", metavar="FILE.pb", help="The GraphDef to write; text for .pbtxt.")],
    signature: Signature = None,
    tags: Tags = None,
    allowed: AllowedPaths = None,
    unsafe: Unsafe = False,
    as_json: Json = False,
) -> None:
    """Write one signature as a frozen graph, with its variables as constants."""
    with reporting_errors(as_json):
        from tensorlet.cli import freeze, targets

        opened = targets.open_model(model, tags, allowed, unsafe, no_compile=True)
        emit(freeze.report(opened, signature, output), freeze.render, as_json)


@app.command()
def quantize(
    model: Annotated[str, Argument(metavar="MODEL", help="A SavedModel or Keras file.")],
    output: Annotated[str, Option("--output", "-o", metavar="DIR", help="A new folder for the SavedModel.")],
    calibration: Annotated[
        list[str] | None,
        Option("--calibration", metavar="FILE", help="Typical inputs, as --input or predict takes them. Repeatable."),
    ] = None,
    max_error: Annotated[
        float | None,
        Option("--max-error", metavar="PERCENT", help="How much int8 inputs may add to an output's error."),
    ] = None,
    columns: Columns = None,
    pixel_range: PixelRange = None,
    image_size: ImageSize = None,
    signature: Signature = None,
    tags: Tags = None,
    allowed: AllowedPaths = None,
    unsafe: Unsafe = False,
    threads: Threads = 0,
    as_json: Json = False,
) -> None:
    """Write a smaller and quicker model, in int8.

    Without --calibration, only the weights are quantised.
    """
    with reporting_errors(as_json):
        from tensorlet.cli import predict, quantize
        from tensorlet.cli.batch.job import Options

        chosen = predict.ModelOptions(model, signature, [], tags, allowed or [], unsafe, threads, [])
        plain = Options({}, [], "jsonl", None, None, None, None, 50_000)
        options = predict.checked_options(plain, columns or [], [], None, pixel_range, image_size)
        emit(quantize.report(chosen, calibration or [], options, output, max_error), quantize.render, as_json)


@app.command()
def predict(
    model: Model,
    files: Annotated[
        list[str],
        Argument(
            metavar="INPUT...", help="CSV, Parquet, JSON Lines, TFRecord, .npy or image files, patterns or folders."
        ),
    ],
    output: Annotated[
        str, Option("--output", "-o", metavar="PATH", help="A .csv, .jsonl or .parquet file, or a folder for shards.")
    ],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the results of another job.")] = False,
    output_format: Annotated[
        str | None, Option("--format", metavar="NAME", help="jsonl, csv or parquet; by default the input's, or jsonl.")
    ] = None,
    keys: Annotated[
        list[str] | None,
        Option("--key", "-k", metavar="COLUMN", help="A column to carry through, not the file and row. Repeatable."),
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option("--keep", metavar="COLUMN", help="Copy this column with its type, or all with '*'. Repeatable."),
    ] = None,
    fills: Annotated[
        list[str] | None,
        Option("--fill", metavar="[COLUMN=]VALUE", help="What an empty number stands for. Repeatable."),
    ] = None,
    columns: Columns = None,
    constants: Annotated[
        list[str] | None,
        Option("--input", "-i", metavar="NAME=VALUE", help="An input that is the same in every call. Repeatable."),
    ] = None,
    selected: Annotated[
        list[str] | None, Option("--select", metavar="OUTPUT", help="Write only this output. Repeatable.")
    ] = None,
    on_error: Annotated[
        str, Option("--on-error", metavar="ACTION", help="At a bad row: stop, or reject it and go on.")
    ] = "stop",
    batch_size: Annotated[
        int | None, Option("--batch-size", min=1, metavar="N", help="Rows in a call; by default up to 256, by size.")
    ] = None,
    shard_rows: Annotated[
        int, Option("--shard-rows", min=1, metavar="N", help="Rows in a task and its shard.")
    ] = 50_000,
    input_format: Annotated[
        str | None, Option("--input-format", metavar="NAME", help="tfrecord, parquet, csv, jsonl, npy or image.")
    ] = None,
    no_header: Annotated[bool, Option("--no-header", help="CSV starts with data. Its columns are 1, 2, 3...")] = False,
    names: Annotated[str | None, Option("--names", metavar="A,B", help="The columns of CSV without a header.")] = None,
    pixel_range: PixelRange = None,
    image_size: ImageSize = None,
    delimiter: Annotated[str | None, Option("--delimiter", metavar="CHAR", help="Of CSV, where it is unclear.")] = None,
    decimal: Annotated[str | None, Option("--decimal", metavar="CHAR", help="The decimal mark of CSV.")] = None,
    encoding: Annotated[str | None, Option("--encoding", metavar="NAME", help="Of text that is not Unicode.")] = None,
    address: Annotated[
        str | None, Option("--scheduler", metavar="ADDRESS", help="Spread the work over this Dask cluster.")
    ] = None,
    ca_file: Annotated[str | None, Option("--tls-ca-file", metavar="FILE", help="The cluster's authority.")] = None,
    cert: Annotated[str | None, Option("--tls-cert", metavar="FILE", help="This client's certificate.")] = None,
    tls_key: Annotated[str | None, Option("--tls-key", metavar="FILE", help="The certificate's private key.")] = None,
    timeout: Annotated[
        float, Option("--timeout", min=0.1, metavar="S", help="How long to wait for the scheduler, or for any worker.")
    ] = 60,
    signature: Signature = None,
    fetches: Fetches = None,
    tags: Tags = None,
    allowed: AllowedPaths = None,
    unsafe: Unsafe = False,
    threads: Threads = 0,
    precision: Precision = None,
    as_json: Json = False,
) -> None:
    """Run a model on every row of some files, here or on a cluster."""
    with reporting_errors(as_json):
        from tensorlet.cli import predict
        from tensorlet.cli.batch.cluster import Scheduler
        from tensorlet.cli.batch.job import Options

        if address is None and (ca_file or cert or tls_key):
            raise CommandError("The TLS options are for --scheduler, which is not given.")
        scheduler = None if address is None else Scheduler(address, ca_file, cert, tls_key, timeout)
        chosen = predict.ModelOptions(
            model, signature, fetches or [], tags, allowed or [], unsafe, threads, selected or [], precision
        )
        given = Options(
            {},
            keys or [],
            output_format,
            input_format,
            delimiter,
            decimal,
            encoding,
            shard_rows,
            keep or [],
            no_header=no_header,
        )
        options = predict.checked_options(given, columns or [], fills or [], names, pixel_range, image_size)
        done = predict.report(
            chosen, constants or [], files, output, options, batch_size, on_error, overwrite, scheduler
        )
        emit(done, predict.render, as_json)


app.command(cls=ServeCommand)(serve)


@app.command("c-library")
def c_library(
    prefix: Annotated[str, Option("--prefix", metavar="DIR", help="The folder that gets lib/ and include/.")],
    as_json: Json = False,
    bundle: Annotated[
        bool, Option("--bundle", help="Copy Python and the packages in, so that the folder works wherever it is moved.")
    ] = False,
) -> None:
    """Build a libtensorflow for C, C++, Go, Rust and Node programs."""
    with reporting_errors(as_json):
        from tensorlet.cli import c_library

        emit(c_library.report(prefix, bundle), c_library.render, as_json)


dropin = typer.Typer(no_args_is_help=True, help="Make this Python environment answer to `import tensorflow`.")
app.add_typer(dropin, name="dropin")


@dropin.command()
def install(
    version: Annotated[
        str | None, Option("--version", metavar="VERSION", help="The version to claim, to meet an application's pin.")
    ] = None,
    other_names: Annotated[
        list[str] | None,
        Option("--also", metavar="NAME", help="Another name to answer to, such as tensorflow-cpu. Repeatable."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Install the stand-in as a distribution named tensorflow."""
    with reporting_errors(as_json):
        from tensorlet.cli import dropin

        emit(dropin.install(version, other_names or []), dropin.render_install, as_json)


@dropin.command()
def uninstall(as_json: Json = False) -> None:
    """Remove the stand-in. A real TensorFlow is left alone."""
    with reporting_errors(as_json):
        from tensorlet.cli import dropin

        emit(dropin.uninstall(), dropin.render_uninstall, as_json)
