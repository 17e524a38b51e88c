"""The text files of a library: its header, its tables in C, and its descriptions for pkg-config and CMake.

A model's text reaches them only through `literal` and `function_names`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorlet
from tensorlet.core.dtypes import DType

MARK = "Written by tensorlet export"
"""By this a later export knows the files that it may replace."""
_PARAMETERS = "TF_Tensor* const* inputs, TF_Tensor** outputs, TF_Status* status"


class End(NamedTuple):
    """An input or an output."""

    name: str
    dtype: DType
    shape: Sequence[int | None] | None


class Interface(NamedTuple):
    signature: str
    function: str
    inputs: list[End]
    outputs: list[End]


def literal(text: str) -> str:
    """A C string, which is also safe in a comment: nothing in it can end one, join lines or make a trigraph."""
    data = text.encode(errors="replace")
    return '"' + re.sub(rb"[^\w :/.,+=@#()\[\]-]", lambda found: b"\\%03o" % found[0][0], data).decode() + '"'


def function_names(name: str, signatures: Sequence[str], default: str | None) -> list[str]:
    """A signature whose name is fit for C keeps it. Others take what is left."""
    names = {each: f"{name}_run" for each in signatures if each == default}
    others = {each: re.sub(r"\W", "_", each[:200], flags=re.ASCII) for each in signatures if each != default}
    for each in sorted(others, key=lambda each: others[each] != each):
        candidates = (f"{name}_run_{others[each]}" + f"_{n}" * (n > 1) for n in range(1, len(signatures) + 1))
        names[each] = next(candidate for candidate in candidates if candidate not in names.values())
    return [names[each] for each in signatures]


def _described(role: str, ends: Sequence[End]) -> Iterable[str]:
    for number, (name, dtype, shape) in enumerate(ends):
        extents = "of open rank" if shape is None else str([-1 if n is None else n for n in shape])
        yield f"//   {role}[{number}]: {literal(name)}, {dtype.name} {extents}\n"


def header(name: str, interfaces: Sequence[Interface]) -> str:
    functions = "\n".join(
        f"// The signature {literal(each.signature)}.\n"
        + "".join([*_described("inputs", each.inputs), *_described("outputs", each.outputs)])
        + f"TF_CAPI_EXPORT void {each.function}({_PARAMETERS});\n"
        for each in interfaces
    )
    return f"""\
// {MARK} {tensorlet.__version__}.
#ifndef TENSORLET_MODEL_{name}_H_
#define TENSORLET_MODEL_{name}_H_

#include "tensorflow/c/tf_status.h"
#include "tensorflow/c/tf_tensor.h"
#include "tensorflow/c/tf_tstring.h"

#ifdef __cplusplus
extern "C" {{
#endif

#ifndef TENSORLET_SIGNATURE_INFO_
#define TENSORLET_SIGNATURE_INFO_
typedef struct TL_TensorInfo {{
  const char* name;
  TF_DataType dtype;
  int rank;             // -1 if it is open
  const int64_t* dims;  // -1 for an extent that is open
}} TL_TensorInfo;

typedef struct TL_SignatureInfo {{
  const char* name;
  void (*run)({_PARAMETERS});
  int num_inputs, num_outputs;
  const TL_TensorInfo *inputs, *outputs;
}} TL_SignatureInfo;
#endif

// Each of the next functions runs one signature, and any number of threads may call them at once. The inputs stay the
// caller's. The outputs are new, for the caller to delete with TF_DeleteTensor, or are all NULL after an error.

{functions}
// The signatures, in the order above. A number out of range gives NULL.
TF_CAPI_EXPORT int {name}_num_signatures(void);
TF_CAPI_EXPORT const TL_SignatureInfo* {name}_signature(int number);

// The most threads that later calls use. With 0, as at first, that is the cores that the process may use.
TF_CAPI_EXPORT void {name}_set_threads(int count);

// The one that was picked for this processor, or NULL if it has none of those that the library was built for.
TF_CAPI_EXPORT const char* {name}_instruction_set(void);

#ifdef __cplusplus
}}
#endif

#endif
"""


def array(kind: str, items: Iterable[Any]) -> str:
    """A constant array as an expression. A last element of zeros keeps it from being empty."""
    zeros = "0" if kind in ("int", "int64_t") else "{0}"
    return f"(const {kind}[]){{{', '.join([*map(str, items), zeros])}}}"


def fields(*values: Any) -> str:
    return f"{{{', '.join(map(str, values))}}}"


def _ends(ends: Sequence[End]) -> str:
    def described(name: str, dtype: DType, shape: Sequence[int | None] | None) -> str:
        extents = array("int64_t", (-1 if n is None else n for n in shape or ()))
        return fields(literal(name), dtype.as_datatype_enum, -1 if shape is None else len(shape), extents)

    return array("TL_TensorInfo", (described(*end) for end in ends))


def source(name: str, interfaces: Sequence[Interface], tables: str) -> str:
    """The library's one C file besides the tensors'. `tables` are the others that `native/` reads."""
    signatures = (
        fields(literal(signature), function, len(inputs), len(outputs), _ends(inputs), _ends(outputs))
        for signature, function, inputs, outputs in interfaces
    )
    functions = "\n".join(
        f"void {each.function}({_PARAMETERS}) {{ call({number}, inputs, outputs, status); }}"
        for number, each in enumerate(interfaces)
    )
    return f"""\
#include <sys/auxv.h>
#include "interface.h"
#include "model.h"
enum {{ SIGNATURE_COUNT = {len(interfaces)} }};
static const TL_SignatureInfo SIGNATURES[] = {fields(*signatures)};
{tables}
#include "running.c"
#include "pool.c"
#include "constants.c"
#include "calls.c"
{functions}
int {name}_num_signatures(void) {{ return SIGNATURE_COUNT; }}
const TL_SignatureInfo* {name}_signature(int n) {{ return n >= 0 && n < SIGNATURE_COUNT ? SIGNATURES + n : NULL; }}
void {name}_set_threads(int count) {{ asked_threads = count; }}
const char* {name}_instruction_set(void) {{ return chosen_variant(); }}
"""


def descriptions(name: str) -> Mapping[str, str]:
    """By their paths. They find the libraries from their own places, so the folder can be moved."""
    pkg_config = f"""\
# {MARK}.
prefix=${{pcfiledir}}/../..
libdir=${{prefix}}/lib
includedir=${{prefix}}/include

Name: {name}
Description: A model that Tensorlet compiled
Version: {tensorlet.__version__}
Libs: -L${{libdir}} -Wl,-rpath,${{libdir}} -l{name}
Libs.private: -pthread -lm
Cflags: -I${{includedir}}
"""
    cmake = f"""\
# {MARK}.
if(NOT TARGET {name}::{name})
  get_filename_component(_tensorlet_prefix "${{CMAKE_CURRENT_LIST_DIR}}/../../.." ABSOLUTE)
  add_library({name}::{name} SHARED IMPORTED)
  set_target_properties({name}::{name} PROPERTIES
    IMPORTED_LOCATION "${{_tensorlet_prefix}}/lib/lib{name}.so"
    IMPORTED_SONAME lib{name}.so
    INTERFACE_INCLUDE_DIRECTORIES "${{_tensorlet_prefix}}/include")
  add_library({name}::static STATIC IMPORTED)
  set_target_properties({name}::static PROPERTIES
    IMPORTED_LOCATION "${{_tensorlet_prefix}}/lib/lib{name}.a"
    INTERFACE_INCLUDE_DIRECTORIES "${{_tensorlet_prefix}}/include"
    INTERFACE_LINK_LIBRARIES "-pthread;m")
  unset(_tensorlet_prefix)
endif()
"""
    return {f"lib/pkgconfig/{name}.pc": pkg_config, f"lib/cmake/{name}/{name}Config.cmake": cmake}
