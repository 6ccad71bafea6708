"""Keeps what learners print, within a fixed size."""

import os
import queue
import secrets
import threading

KEPT_BYTES = 256 * 1024


class Output:
    """A pipe that is always being read. Of long output it keeps the first and the last `KEPT_BYTES`.

    Attributes:
        descriptor: the end to write to.
    """

    def __init__(self) -> None:
        self._reader, self.descriptor = os.pipe()
        self._marker = secrets.token_bytes(16)
        self._taken: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._drain, daemon=True).start()

    def take(self) -> bytes:
        """Return all that has been written since the last call."""
        os.write(self.descriptor, self._marker)  # Once it has been read, so has all that came before it.
        return self._taken.get()

    def _drain(self) -> None:
        kept = bytearray()
        n_dropped = 0
        while chunk := os.read(self._reader, 65536):
            kept += chunk
            end = kept.find(self._marker, max(len(kept) - len(chunk) - len(self._marker), 0))
            if end >= 0:
                gap = f"\n[... {n_dropped:,} bytes left out ...]\n".encode() if n_dropped else b""
                text = bytes(kept[:end])
                self._taken.put(text[:KEPT_BYTES] + gap + text[KEPT_BYTES:])
                kept.clear()
                n_dropped = 0
            elif (excess := len(kept) - 2 * KEPT_BYTES) > 0:
                del kept[KEPT_BYTES : KEPT_BYTES + excess]
                n_dropped += excess
