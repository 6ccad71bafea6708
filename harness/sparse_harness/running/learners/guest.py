"""The other side of `--python`: loads a learner, and answers for it. It needs only Python 3.9 and NumPy.

The harness also imports it, for the form of the messages and for the seeding that both sides share.
"""

from __future__ import annotations

import importlib
import inspect
import io
import json
import os
import random
import sys
import sysconfig
import traceback
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from typing import IO, Any

import numpy as np


def send(pipe: IO[bytes], fields: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Write JSON values and arrays. An npz file holds them, since every release of NumPy reads that."""
    content = io.BytesIO()
    np.savez(content, _fields=np.frombuffer(json.dumps(fields).encode(), np.uint8), **arrays)
    pipe.writelines([content.tell().to_bytes(8, "little"), content.getbuffer()])
    pipe.flush()


def receive(pipe: IO[bytes]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return what `send` was given, or raise `EOFError` if the other side has gone."""
    size = int.from_bytes(pipe.read(8), "little")
    content = pipe.read(size)
    if not size or len(content) < size:
        raise EOFError
    arrays = dict(np.load(io.BytesIO(content)))
    return json.loads(arrays.pop("_fields").tobytes()), arrays


def seed_globals(seed: int) -> None:
    """Seed the global generators of Python, NumPy and torch. If torch is not loaded yet, it is once it is."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)
    else:
        sys.meta_path[:] = [_TorchSeeder(seed), *(f for f in sys.meta_path if type(f) is not _TorchSeeder)]


class _TorchSeeder(SourceFileLoader):
    """An import finder that has torch found as usual, and then loads and seeds it."""

    def __init__(self, seed: int) -> None:
        super().__init__("torch", "")
        self._seed = seed

    def find_spec(self, name: str, *place: Any) -> ModuleSpec | None:
        if name != "torch":
            return None
        found = (finder.find_spec(name, *place) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, found), None)
        if spec is not None and spec.origin is not None:
            spec.loader, self.path = self, spec.origin
        return spec

    def exec_module(self, module: Any) -> None:
        super().exec_module(module)
        module.manual_seed(self._seed)


class _Guest:
    """Has a method for each request, which returns the fields and the arrays of its answer."""

    def load(self, module: str, file: str, function: str, settings: Any, seed: int) -> tuple[Any, Any]:
        sys.argv = [file]
        seed_globals(seed)
        if "." in module or not os.path.isfile(file):
            found: Any = importlib.import_module(module)
        else:
            spec: Any = spec_from_file_location(module, file)
            found = sys.modules[module] = module_from_spec(spec)
            exec(spec.loader.source_to_code(spec.loader.get_data(file), file), vars(found))
        for name in function.split("."):
            found = getattr(found, name)
        inspect.signature(found).bind(None, **settings)
        self._learn = found
        return {}, {}

    def learn(self, settings: Any, facts: Any, reseed: bool, **arrays: Any) -> tuple[Any, Any]:
        if reseed:
            seed_globals(facts["seed"])
        self._decoder = self._learn({**arrays, **facts}, **settings)
        if not callable(self._decoder):
            raise TypeError(f"learn returned a {type(self._decoder).__name__}. Return a function")
        try:
            needed = [p for p in inspect.signature(self._decoder).parameters.values() if p.default is p.empty]
        except ValueError:  # Compiled functions may have no signature.
            needed = []
        return {"takes_inputs": sum(p.kind <= p.POSITIONAL_OR_KEYWORD for p in needed) > 1}, {}

    def decode(self, **arrays: Any) -> tuple[Any, Any]:
        features = self._decoder(*arrays.values())
        if isinstance(features, (tuple, dict)):
            raise TypeError(f"The decoder returned a {type(features).__name__}. Return one array of features")
        return {}, {"features": np.asarray(getattr(features, "detach", lambda: features)(), dtype=float)}


def main() -> None:
    """Answer the requests on standard input. The arguments are the folders to import from."""
    sys.path[:1] = sys.argv[1:]
    reader, writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(2, 1)  # What the learner prints must not get among the answers.
    if hasattr(os, "register_at_fork"):  # Nor may its forks keep the pipe open once it has died.
        os.register_at_fork(after_in_child=lambda: os.dup2(nothing, writer.fileno()))
    opened: list[Any] = []
    sys.addaudithook(lambda event, values: opened.append(values[::2]) if event == "open" else None)
    standard = sysconfig.get_path("stdlib")
    guest = _Guest()
    reported: set[Any] = set()
    while reader.peek(1):
        fields, arrays = receive(reader)
        try:
            fields, arrays = getattr(guest, fields.pop("request"))(**fields, **arrays)
        except BaseException as error:
            frames = [each for each in traceback.extract_tb(error.__traceback__) if each.filename != __file__]
            text = "".join(
                traceback.format_list(frames) + traceback.format_exception_only(type(error), error)
            )
            places = [(frame.filename, frame.lineno) for frame in frames]
            fields = {"error": type(error).__name__, "text": str(error), "trace": text, "places": places}
            arrays = {}
        uses: set[Any] = {
            (getattr(module, "__dict__", {}).get("__file__"), None) for module in list(sys.modules.values())
        }
        uses.update(
            (os.fspath(name), flags) for name, flags in opened if isinstance(name, (str, os.PathLike))
        )
        new = [use for use in uses - reported if isinstance(use[0], str) and use[0] != __file__]
        reported |= uses
        opened.clear()
        own = [use for use in new if not use[0].startswith(standard) or "-packages" in use[0]]
        send(writer, {**fields, "uses": own}, arrays)


if __name__ == "__main__":
    main()
