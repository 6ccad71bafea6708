"""Messages between a worker and a learner's process: JSON and raw arrays, never a pickle from the learner."""

import json
import math
import os
import struct
import sys
from collections.abc import Iterable
from typing import IO, Any, NamedTuple

import numpy as np
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from sparse_harness.errors import BudgetExhausted, InvalidModel

MAX_MESSAGE_BYTES = 2**30
# The errors with which a worker may refuse a step, by name. The learner's process raises them again.
STEP_ERRORS = {error.__name__: error for error in (BudgetExhausted, ResetNeeded, ValueError, MemoryError)}
# A message starts with a constant, the size of its JSON header, and the size of its arrays.
_PREFIX = struct.Struct("<4sIQ")
_MAGIC = b"SPEN"


class ConnectionLost(BaseException):
    """The other process has gone, or sent a malformed message.

    It is no `Exception`, so that it gets past a learner's `except Exception`.
    """


class Message(NamedTuple):
    """What `Wire.send` was given. The arrays are writable views of one buffer."""

    kind: str
    fields: dict[str, Any]
    arrays: list[Any]


class Wire:
    """One end of a connection, made of a buffered pipe to read and one to write."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self.reader = reader
        self.writer = writer

    def send(self, kind: str, arrays: Iterable[Any] = (), /, **fields: Any) -> None:
        """Send a message. Contiguous arrays are not copied.

        Args:
            kind: tells the receiver what the message is.
            arrays: numeric arrays of any shape, any of which may be None.
            fields: JSON values.

        Raises:
            InvalidModel: if the arrays take more than `MAX_MESSAGE_BYTES`.
            ConnectionLost: if the other process has gone.
        """
        layouts = []
        blocks: list[bytes | memoryview] = []
        for array in arrays:
            layouts.append(None if array is None else (array.dtype.str, array.shape))
            if array is not None:
                blocks.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
                blocks.append(bytes(_padding(array)))
        header = json.dumps([kind, fields, layouts]).encode()
        size = sum(map(len, blocks))
        if size > MAX_MESSAGE_BYTES:
            raise InvalidModel(
                f"Its arrays take {size:,} bytes at once, and the limit is {MAX_MESSAGE_BYTES:,}."
            )
        try:
            self.writer.writelines([_PREFIX.pack(_MAGIC, len(header), size), header, *blocks])
            self.writer.flush()
        except OSError:
            raise ConnectionLost from None

    def receive(self) -> Message:
        """Wait for the next message.

        Raises:
            ConnectionLost: if the other process has gone, or the message is malformed.
        """
        magic, header_size, size = _PREFIX.unpack(self._read(_PREFIX.size).data)
        if magic != _MAGIC or max(header_size, size) > MAX_MESSAGE_BYTES:
            raise ConnectionLost
        header = self._read(header_size).tobytes()
        payload = self._read(size)
        try:
            kind, fields, layouts = json.loads(header)
            return Message(kind, dict(fields), _unpack(payload, layouts))
        except (ValueError, TypeError, LookupError, AttributeError):
            raise ConnectionLost from None

    def _read(self, size: int) -> NDArray[np.uint8]:
        data = np.empty(size, np.uint8)
        if self.reader.readinto(data) < size:  # type: ignore[attr-defined]
            raise ConnectionLost
        return data


def take_standard_streams() -> tuple[IO[bytes], IO[bytes]]:
    """Return standard input and output, for messages. Other code then reads nothing, and prints to stderr."""
    reader = os.fdopen(os.dup(0), "rb")
    writer = os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(sys.stderr.fileno(), 1)
    return reader, writer


def _unpack(payload: NDArray[np.uint8], layouts: list[Any]) -> list[Any]:
    arrays: list[Any] = []
    offset = 0
    for layout in layouts:
        if layout is None:
            arrays.append(None)
            continue
        dtype, shape = layout
        array = np.frombuffer(payload, dtype, math.prod(shape), offset).reshape(shape)
        arrays.append(array)
        offset += array.nbytes + _padding(array)
    return arrays


def _padding(array: NDArray[Any]) -> int:
    """Return the number of bytes to put after an array, so that the next one is aligned."""
    return -array.nbytes % 8
