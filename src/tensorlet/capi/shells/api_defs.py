"""TF_ApiDefMap, from which language bindings generate their op wrappers."""

from __future__ import annotations

import re
from typing import Any

from google.protobuf import text_encoding, text_format

from tensorlet.capi import values
from tensorlet.capi.binding import deleters, shell
from tensorlet.capi.bridge import Pointer, invalid, refusal
from tensorlet.formats import messages

_HERE_DOCUMENT = re.compile(r"^([ \t]*\w+:) *<<(\w+)\n(?:(.*?)\n)??\2", re.MULTILINE | re.DOTALL)
_PARTS = ("in_arg", "out_arg", "attr")


def _default(op: Any) -> Any:
    api = messages.ApiDef(graph_op_name=op.name, visibility="VISIBLE", summary=op.summary, description=op.description)
    api.endpoint.add(name=op.name)
    api.arg_order.extend(arg.name for arg in op.input_arg)
    for part, declared in zip(_PARTS, (op.input_arg, op.output_arg, op.attr)):
        for item in declared:
            added = getattr(api, part).add(name=item.name, rename_to=item.name, description=item.description)
            if part == "attr" and item.HasField("default_value"):
                added.default_value.CopyFrom(item.default_value)
    return api


def _merge(api: Any, change: Any) -> None:
    for part in _PARTS:
        known = {item.name: item for item in getattr(api, part)}
        for item in getattr(change, part):
            if item.name not in known:
                raise refusal(f"{item.name} is not an {part} of {api.graph_op_name}")
            if part == "attr" and item.HasField("default_value"):
                known[item.name].ClearField("default_value")
            known[item.name].MergeFrom(item)
        change.ClearField(part)
    if change.arg_order and sorted(change.arg_order) != sorted(api.arg_order):
        raise refusal(f"The arg_order of {api.graph_op_name} must be a permutation of {list(api.arg_order)}")
    for replaced in ("endpoint", "arg_order"):
        if getattr(change, replaced):
            api.ClearField(replaced)
    api.MergeFrom(change)
    api.description = "\n".join(filter(None, [api.description_prefix, api.description, api.description_suffix]))
    api.description_prefix = api.description_suffix = ""


def _apply_renames(api: Any) -> None:
    """Descriptions quote arguments in backticks."""
    items = [item for part in _PARTS for item in getattr(api, part)]
    names = {f"`{item.name}`": f"`{item.rename_to}`" for item in items}
    for message, name in [(api, "summary"), *((item, "description") for item in [api, *items])]:
        setattr(message, name, re.sub(r"`\w+`", lambda match: names.get(match[0], match[0]), getattr(message, name)))


class ApiDefMap:
    def __init__(self, op_list: Any) -> None:
        self.apis = {op.name: _default(op) for op in op_list.op}
        self.read = False


deleters("TF_DeleteApiDefMap")


@shell
def TF_NewApiDefMap(op_list: Pointer) -> ApiDefMap:
    return ApiDefMap(values.read_buffer(op_list, messages.OpList))


@shell
def TF_ApiDefMapPut(api_map: ApiDefMap, text: Pointer, length: int) -> None:
    if api_map.read:
        raise refusal("TF_ApiDefMapPut cannot be called after TF_ApiDefMapGet has been called.")
    source = _HERE_DOCUMENT.sub(
        lambda match: f'{match[1]} "{text_encoding.CEscape((match[3] or "").encode(), False)}"',
        values.data(text, length).decode(),
    )
    try:
        changes = text_format.Parse(source, messages.ApiDefs())
    except text_format.ParseError as error:
        raise invalid(f"The text is not a valid ApiDefs: {error}") from None
    for change in changes.op:
        if change.graph_op_name in api_map.apis:
            _merge(api_map.apis[change.graph_op_name], change)


@shell
def TF_ApiDefMapGet(api_map: ApiDefMap, name: Pointer, length: int) -> Any:
    if not api_map.read:
        api_map.read = True
        for api in api_map.apis.values():
            _apply_renames(api)
    return api_map.apis.get(values.data(name, length).decode())
