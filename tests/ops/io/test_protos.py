import tempfile
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

import tensorlet
from tensorlet.core import kernels
from tensorlet.core.context import Context, Environment
from tensorlet.filesystem.access import FileAccess
from tensorlet.ops.io import protos
from tests.ops.harness import suite
from tests.ops.records import case, record, rejects
from tests.ops.texts import text

Field = descriptor_pb2.FieldDescriptorProto
NUMBERS = {
    "double": ["float64"],
    "float": ["float32", "float64"],
    "bool": ["bool"],
    **{kind: ["int32", "int64"] for kind in ("int32", "sint32", "sfixed32")},
    **{kind: ["int64"] for kind in ("int64", "sint64", "sfixed64")},
    **{kind: ["uint32", "uint64"] for kind in ("uint32", "fixed32")},
    **{kind: ["uint64"] for kind in ("uint64", "fixed64")},
}
OTHERS = {"name": "string", "data": "string", "colour": "int32", "colours": "int32", "inner": "string"}


def descriptors(syntax="proto2"):
    """`one_X`, `many_X` and `packed_X` for each kind of number, and a few other fields."""
    file = descriptor_pb2.FileDescriptorProto(name="all.proto", package="test", syntax=syntax)
    old = syntax == "proto2"
    file.enum_type.add(name="Colour", value=[{"name": "RED", "number": 3 * old}, {"name": "BLUE", "number": -2}])
    message = file.message_type.add(name="All")

    def add(name, kind, repeated=False, **more):
        label = Field.LABEL_REPEATED if repeated else Field.LABEL_OPTIONAL
        number = 3 * len(message.field) + 1
        message.field.add(name=name, number=number, type=f"TYPE_{kind.upper()}", label=label, **more)

    for kind in NUMBERS:
        add(f"one_{kind}", kind, **({"default_value": "true" if kind == "bool" else "7"} if old else {}))
        add(f"many_{kind}", kind, True, options={"packed": False})
        add(f"packed_{kind}", kind, True, **({"options": {"packed": True}} if old else {}))
    add("name", "string", **({"default_value": "né"} if old else {}))
    add("data", "bytes", True)
    add("colour", "enum", type_name="Colour")
    add("colours", "enum", True, type_name="Colour")
    add("inner", "message", True, type_name="All")
    if old:
        message.nested_type.add(name="Pair").field.add(name="x", number=1, type="TYPE_INT32", label="LABEL_OPTIONAL")
        add("pair", "group", True, type_name="Pair")
        message.extension_range.add(start=1000, end=2000)
        file.extension.add(name="more", number=1000, type="TYPE_INT64", label="LABEL_REPEATED", extendee="All")
    return descriptor_pb2.FileDescriptorSet(file=[file])


def described(syntax="proto2"):
    return {"message_type": "test.All", "descriptor_source": b"bytes://" + descriptors(syntax).SerializeToString()}


def numbers(g, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        return g.rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return g.array(shape, dtype)


def messages(g, syntax):
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptors(syntax).file[0])
    make, found = message_factory.GetMessageClass(pool.FindMessageTypeByName("test.All")), []
    for count in (2, 0, 3, 1):
        message = make(data=[b"\xff\0", b""][:count], colours=[-2] * count, inner=[{"name": "in"}] * count)
        for kind, (dtype, *_) in NUMBERS.items():
            values = numbers(g, count, dtype).tolist()
            getattr(message, f"many_{kind}").extend(values)
            getattr(message, f"packed_{kind}").extend([v % 2**31 for v in values] if kind == "int32" else values)
            if count:
                setattr(message, f"one_{kind}", values[0])
        if count:
            message.name, message.colour = "ünï", -2
        if syntax == "proto2" and count:
            message.pair.add(x=count)
        found.append(message)
    return found


def every_field(which):
    return {f"{form}_{kind}": dtypes[which] for kind, dtypes in NUMBERS.items() for form in ("packed", "one", "many")}


def asking(fields, syntax="proto2"):
    return {"field_names": list(fields), "output_types": list(fields.values()), **described(syntax)}


@record("DecodeProtoV2")
def _(g):
    for syntax in ("proto2", "proto3"):
        parsed = messages(g, syntax)
        data = text([message.SerializeToString() for message in parsed])
        for which in (0, -1):
            yield case(bytes=data.reshape(2, 2), **asking(every_field(which) | OTHERS, syntax))
        twice = text([data[0] + data[2], data[3] + data[1]])
        yield case(bytes=twice, **asking(every_field(0) | OTHERS, syntax))
        yield case(bytes=twice, sanitize=True, **asking(every_field(0) | OTHERS, syntax))
        written = text([str(message) for message in parsed])
        yield case(bytes=written, message_format="text", **asking(every_field(0) | OTHERS, syntax))
    data = text([message.SerializeToString() for message in messages(g, "proto2")])
    yield case(bytes=data, **asking({"pair": "string"}))
    yield case(bytes=data[0], **asking({}))
    yield case(bytes=text([b"\xc0\x3e\x05\xc0\x3e\x06", b""]), **asking({"test.more": "int64"}))
    strange = text([b"\xb2\x07\x02\xff\xfe", b"\xe0\x07\x63", b"\x08\x01"])
    yield case(bytes=strange, **asking({"name": "string", "colour": "int32", "one_double": "float64"}))
    for bad in (data[0][:-1], b"\x00", b"\x0a\x03abc", b"\xff" * 11):
        yield rejects(bytes=text([bad]), **asking(every_field(0)))
    yield rejects(bytes=text(["no_such: 1"]), message_format="text", **asking(OTHERS))
    yield rejects(bytes=data, message_format="json", **asking(OTHERS))
    yield rejects(bytes=data[:0], **asking(OTHERS))
    yield rejects(bytes=data, **asking({"absent": "int32"}))
    yield rejects(bytes=data, **asking({"one_int64": "int32"}))
    yield rejects(bytes=data, **asking(OTHERS) | {"message_type": "test.Other"})
    for source in (b"bytes://\x0a\x7f", b"bytes://\x0a\x09\x0a\x01a\x1a\x04gone", b"no_such_file"):
        yield rejects(bytes=data, **asking(OTHERS) | {"descriptor_source": source})


@record("EncodeProto")
def _(g):
    def writing(fields, shape, syntax="proto2"):
        values = [g.array(shape, object) if d == "string" else numbers(g, shape, d) for d in fields.values()]
        sizes = g.array((*shape[:-1], len(fields)), np.int32, 0, shape[-1] + 1)
        return {"sizes": sizes, "values": values, "field_names": list(fields), **described(syntax)}

    for syntax in ("proto2", "proto3"):
        for which in (0, -1):
            yield case(**writing(OTHERS | every_field(which), (2, 2, 3), syntax))
    yield case(**writing({"pair": "string"}, (5, 2)))
    yield case(**writing(OTHERS, (0, 2)))
    yield case(**writing(OTHERS, (2, 0)))
    yield rejects(**writing(OTHERS, (2, 2)) | {"sizes": np.full((2, 5), 3, np.int32)})
    yield rejects(**writing({"one_double": "float32"}, (2, 2)))
    yield rejects(**writing({"absent": "float32"}, (2, 2)))


def test_the_functions_undo_each_other():
    fields = {"field_names": ["many_sint32", "name"], **described()}
    encoded = tensorlet.io.encode_proto([[2, 1], [1, 0]], [[[-1, 2], [3, 0]], [["a"], [""]]], **fields)
    decoded = tensorlet.io.decode_proto(encoded, output_types=[tensorlet.int32, tensorlet.string], **fields)
    assert decoded.sizes.numpy().tolist() == [[2, 1], [1, 0]]
    assert [x.numpy().tolist() for x in decoded.values] == [[[-1, 2], [3, 0]], [[b"a"], ["né".encode()]]]


def test_descriptors_come_from_the_model_only():
    assert "built into TensorFlow" in kernels.shortfalls("DecodeProtoV2", {"descriptor_source": "local://"})[0]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "all.pb")).write_bytes(descriptors().SerializeToString())

        def read(*roots):
            return protos._message(Context(Environment(files=FileAccess(roots)), "", None), str(path), "test.All")

        assert read(folder).DESCRIPTOR.full_name == "test.All"
        with pytest.raises(tensorlet.errors.PermissionDeniedError):
            read()
        path.write_bytes(path.read_bytes()[:-3])
        with pytest.raises(tensorlet.errors.InvalidArgumentError, match=r"all\.pb are damaged"):
            read(folder)


test_op = suite(__name__)
