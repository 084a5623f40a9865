"""Gives a manifest values that Lance can read but cannot be asked to write."""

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


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)
