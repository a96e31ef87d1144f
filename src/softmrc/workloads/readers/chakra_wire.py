"""The messages of a Chakra file. Their types are made at run time, so any protobuf runtime can read them."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from softmrc.errors import InputError
from softmrc.files import chunks

_LARGEST_MESSAGE = 64 << 20
_LONGEST_LENGTH = 5
# An attribute's value is whichever one of these it has. Each has an odd number, and its list the next.
_VALUES = (
    *("double", "float", "int32", "int64", "uint32", "uint64", "sint32", "sint64"),
    *("fixed32", "fixed64", "sfixed32", "sfixed64", "bool", "bytes", "bytes"),
)
# Only what we use. Text is taken as bytes, which need not be valid UTF-8. A star marks a repeated field.
_MESSAGES = {
    "Flags": [(1, "values", "*bool")],
    "Attribute": [
        (1, "name", "bytes"),
        *((3 + 2 * number, f"value{number}", kind) for number, kind in enumerate(_VALUES)),
        (28, "value_flags", "Flags"),
    ],
    "Inputs": [(1, "values", "bytes")],
    "Metadata": [(1, "version", "bytes"), (2, "attr", "*Attribute")],
    "Node": [
        (1, "id", "uint64"),
        (2, "name", "bytes"),
        (3, "type", "int32"),
        (4, "ctrl_deps", "*uint64"),
        (5, "data_deps", "*uint64"),
        (7, "duration_micros", "uint64"),
        (8, "inputs", "Inputs"),
        (10, "attr", "*Attribute"),
    ],
}


@cache
def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="softmrc_chakra.proto", syntax="proto2")
    field_type: Any = descriptor_pb2.FieldDescriptorProto
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        if name == "Attribute":
            message.oneof_decl.add(name="value")
        for number, field_name, kind in fields:
            label = field_type.LABEL_REPEATED if kind.startswith("*") else field_type.LABEL_OPTIONAL
            field, kind = message.field.add(name=field_name, number=number, label=label), kind.lstrip("*")
            if kind in _MESSAGES:
                field.type, field.type_name = field_type.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field_type, f"TYPE_{kind.upper()}")
            if name == "Attribute" and field_name != "name":
                field.oneof_index = 0
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in _MESSAGES}


def looks_like_chakra(start: bytes) -> bool:
    """It opens with a length, and then a field of the metadata or, if that is empty, of a node."""
    at = 0
    for first_fields in (b"\x0a\x12", b"\x08\x12\x18"):
        length, at = _length(start, at) or (1, len(start))
        if length:
            return length <= _LARGEST_MESSAGE and at < len(start) and start[at] in first_fields
    return False


def nodes(path: Path) -> Iterator[tuple[int, Any]]:
    """Each with its offset."""
    kind = "Metadata"
    for offset, data in _frames(path):
        if kind == "Metadata" and _is_node(data):
            raise InputError(
                f"{path}, offset 0: expected Chakra's metadata, not a node; "
                "Chakra's early versions wrote none, so make the trace again with a current one"
            )
        try:
            message = _classes()[kind].FromString(data)
        except (DecodeError, RecursionError):
            raise InputError(
                f"{path}, offset {offset}: expected Chakra's {kind.lower()}, but it is not valid"
            ) from None
        if kind == "Node":
            yield offset, message
        kind = "Node"
    if kind != "Node":
        raise InputError(f"{path}, offset 0: the file is empty; expected Chakra's metadata")


def _is_node(data: bytes) -> bool:
    """Metadata has no number in these fields. It would pass over them, and the node would be lost."""
    try:
        node = _classes()["Node"].FromString(data)
    except (DecodeError, RecursionError):
        return False
    return bool(node.id or node.type)


def value_of(attribute: Any) -> Any:
    name = attribute.WhichOneof("value")
    return None if name is None else getattr(attribute, name)


def _frames(path: Path) -> Iterator[tuple[int, bytes]]:
    data, offset = b"", 0  # of `data`
    for chunk in chunks(path):
        data, at = data + chunk, 0
        while (header := _length(data, at)) is not None:
            length, start = header
            if length > _LARGEST_MESSAGE:
                raise InputError(
                    f"{path}, offset {offset + at}: expected the length of a Chakra message, which is at most "
                    f"{_LARGEST_MESSAGE >> 20} MiB"
                )
            if start + length > len(data):
                break
            yield offset + at, data[start : start + length]
            at = start + length
        data, offset = data[at:], offset + at
    if data:
        length, start = _length(data, 0) or (0, 0)
        expected = "a message's length" if start == 0 else f"a message of {length:,} bytes, not {len(data) - start:,}"
        raise InputError(f"{path}, offset {offset}: the file is cut short; expected {expected}")


def _length(data: bytes, at: int) -> tuple[int, int] | None:
    """A varint, and where it ends. None if the data ends first."""
    length = 0
    for count, byte in enumerate(data[at : at + _LONGEST_LENGTH]):
        length |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return length, at + count + 1
    return (_LARGEST_MESSAGE + 1, at) if len(data) >= at + _LONGEST_LENGTH else None
