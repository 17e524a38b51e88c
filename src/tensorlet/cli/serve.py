"""`tensorlet serve`. Its flags are the fields of `ServerOptions`, spelled as TensorFlow Serving spells them."""

from __future__ import annotations

from dataclasses import fields
from inspect import Parameter, Signature
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand

import tensorlet
from tensorlet.cli.terminal import CommandError, reporting_errors
from tensorlet.serving.options import REFUSED, ServerOptions

_FLAGS = {field.name: field for field in fields(ServerOptions) if field.name != "model"}
_TRUE, _FALSE = ("true", "1"), ("false", "0")


class ServeCommand(TyperCommand):
    def parse_args(self, context: Any, arguments: list[str]) -> list[str]:
        with reporting_errors(as_json=False):
            arguments = [word for argument in arguments for word in _translated(argument)]
        return super().parse_args(context, arguments)


def _translated(argument: str) -> list[str]:
    """A switch may be given `=true` or `=false`. A flag that means nothing here may only be turned off."""
    if not argument.startswith("--"):
        return [argument]
    name, equals, value = argument[2:].partition("=")
    name = name.replace("-", "_")
    if name in REFUSED:
        if equals and value.lower() in (*_FALSE, "0.0", ""):
            return []
        raise CommandError(f"--{name} is not supported: {REFUSED[name]}.")
    if equals and name in _FLAGS and isinstance(_FLAGS[name].default, bool):
        if value.lower() not in _TRUE + _FALSE:
            raise CommandError(f"--{name} is true or false, not {value!r}.")
        return [f"--{name}" if value.lower() in _TRUE else f"--no{name}"]
    return [f"--{name}{equals}{value}"]


def serve(model: str, version: bool, **flags: Any) -> None:
    """Serve models over gRPC and REST, as TensorFlow Serving does."""
    if version:
        print(f"tensorlet {tensorlet.__version__}")
        return
    with reporting_errors(as_json=False):
        from tensorlet.base import extras

        options = ServerOptions(model, **flags)
        for package in ("grpc", "aiohttp", "orjson", "prometheus_client"):
            extras.require(package, "Serving", "serve")
        from tensorlet.serving import workers

        workers.serve(options)


def _parameters() -> list[Parameter]:
    model = typer.Argument(metavar="[MODEL]", help="A model, or a folder of versions, to serve on both ports.")
    found: list[tuple[str, Any, Any]] = [("model", Annotated[str, model], "")]
    for name, field in _FLAGS.items():
        kind, text, *_ = get_args(field.type)
        option = typer.Option(f"--{name}/--no{name}" if kind is bool else f"--{name}", help=text)
        found.append((name, Annotated[kind, option], field.default))
    found.append(("version", Annotated[bool, typer.Option("--version", help="Print the version and exit.")], False))
    return [Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=hint) for name, hint, default in found]


serve.__signature__ = Signature(_parameters())  # type: ignore[attr-defined]
serve.__annotations__ = {parameter.name: parameter.annotation for parameter in _parameters()}
