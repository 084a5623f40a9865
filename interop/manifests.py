"""Reads and sets values of a manifest that Lance does not show, or cannot be asked to write."""

import struct
from pathlib import Path

READER_FLAGS, WRITER_FLAGS, NEXT_ROW_ID = 9, 10, 14


def set_field(table: Path, number: int, value: int) -> None:
    """Set an integer field of the newest manifest by appending it: in protobuf the last occurrence counts."""
    path = min((table / "_versions").glob("*.manifest"))
    data = path.read_bytes()
    (start,) = struct.unpack_from("<Q", data, len(data) - 16)
    (length,) = struct.unpack_from("<I", data, start)
    message = data[start + 4 : start + 4 + length] + _varint(number << 3) + _varint(value)
    path.write_bytes(data[:start] + struct.pack("<I", len(message)) + message + data[-16:])


def get_field(table: Path, number: int) -> int:
    """Return an integer field of the newest manifest."""
    data = min((table / "_versions").glob("*.manifest")).read_bytes()
    at, found = struct.unpack_from("<Q", data, len(data) - 16)[0] + 4, 0
    while at < len(data) - 16:
        tag, at = _read_varint(data, at)
        value, at = _read_varint(data, at)
        if tag == number << 3:
            found = value
        elif tag & 7 == 2:
            at += value
    return found


def _read_varint(data: bytes, at: int) -> tuple[int, int]:
    if data[at] < 128:
        return data[at], at + 1
    rest, end = _read_varint(data, at + 1)
    return data[at] & 127 | rest << 7, end


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
