"""Messages between the harness and a learner's process: JSON and raw arrays, never a pickle."""

import json
import math
import os
import struct
import sys
from collections.abc import Iterable
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparse_harness.errors import InvalidModel

MAX_MESSAGE_BYTES = 2**30
_PREFIX = struct.Struct("<4sIQ")
_MAGIC = b"SPEN"


class Broken(BaseException):
    """The other process has gone, or sent nonsense. It must get past a learner's `except Exception`."""


class Message(NamedTuple):
    kind: str
    fields: dict[str, Any]
    arrays: list[Any]


class Wire:
    """One end of a pair of pipes."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self.reader, self.writer = reader, writer

    def send(self, kind: str, arrays: Iterable[Any] = (), /, **fields: Any) -> None:
        """Send numeric arrays, any of which may be None, and JSON fields."""
        layouts, blocks = [], list[bytes | memoryview]()
        for array in arrays:
            layouts.append(None if array is None else (array.dtype.str, array.shape))
            if array is not None:
                blocks += [
                    np.ascontiguousarray(array).reshape(-1).view(np.uint8).data,
                    bytes(-array.nbytes % 8),
                ]
        header, size = json.dumps([kind, fields, layouts]).encode(), sum(map(len, blocks))
        if size > MAX_MESSAGE_BYTES:
            raise InvalidModel(
                f"Its arrays take {size:,} bytes at once, and the limit is {MAX_MESSAGE_BYTES:,}."
            )
        try:
            # In one piece, since each write wakes the other process.
            self.writer.write(b"".join([_PREFIX.pack(_MAGIC, len(header), size), header, *blocks]))
            self.writer.flush()
        except OSError:
            raise Broken from None

    def receive(self) -> Message:
        magic, header_size, size = _PREFIX.unpack(self._read(_PREFIX.size).data)
        if magic != _MAGIC or max(header_size, size) > MAX_MESSAGE_BYTES:
            raise Broken
        header, payload = self._read(header_size).tobytes(), self._read(size)
        try:
            kind, fields, layouts = json.loads(header)
            arrays, offset = [], 0
            for layout in layouts:
                array = layout and np.frombuffer(payload, layout[0], math.prod(layout[1]), offset).reshape(
                    layout[1]
                )
                arrays.append(array)
                offset += 0 if layout is None else array.nbytes + -array.nbytes % 8
            return Message(kind, dict(fields), arrays)
        except (ValueError, TypeError, LookupError, AttributeError):
            raise Broken from None

    def _read(self, size: int) -> NDArray[np.uint8]:
        data = np.empty(size, np.uint8)
        if self.reader.readinto(data) < size:  # type: ignore[attr-defined]
            raise Broken
        return data


def take_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Keep standard input and output for messages. Other code then reads nothing, and prints to stderr."""
    reader, writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(sys.stderr.fileno(), 1)
    return reader, writer
