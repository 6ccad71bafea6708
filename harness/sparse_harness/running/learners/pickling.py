"""Packs a learner that no other process could import, such as a notebook's, and fingerprints its code."""

import dis
import io
import pickle
import sys
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from sparse_harness.errors import UsageError
from sparse_harness.numeric import as_numpy


def pack(learner: Callable[..., Any], by_value: str) -> tuple[bytes, bytes, set[str]]:
    """Return the learner's pickle, its fingerprint, and the modules that it uses.

    Args:
        learner: any callable.
        by_value: a module whose functions and classes are pickled with their code, as those of `__main__`
            are, and not by name.

    Raises:
        UsageError: if the learner holds something that cannot be pickled.
    """
    module = None if by_value == "__main__" else sys.modules.get(by_value)
    register = module is not None and by_value not in cloudpickle.list_registry_pickle_by_value()
    fingerprint = io.BytesIO()
    pickler = _Fingerprinter(fingerprint, {by_value, "__main__"})
    try:
        if register:
            cloudpickle.register_pickle_by_value(module)
        payload = cloudpickle.dumps(learner)
        pickler.dump(learner)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise UsageError(
            f"The learner cannot be sent to another process: {error}. Create that object inside the learner."
        ) from None
    finally:
        if register:
            cloudpickle.unregister_pickle_by_value(module)
    return payload, fingerprint.getvalue(), pickler.modules - {by_value, "__main__"}


class _Fingerprinter(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles what code does, without the file names, line numbers and ids that differ in each session."""

    def __init__(self, file: io.BytesIO, by_value: set[str]) -> None:
        super().__init__(file)
        self.modules: set[str] = set()
        self._by_value = by_value
        self._seen: dict[int, Any] = {}

    def persistent_id(self, obj: Any) -> Any:
        if isinstance(obj, ModuleType):
            self.modules.add(obj.__name__)
            return [obj.__name__]
        if isinstance(obj, CodeType):
            self.modules.update(obj.co_names)  # Among them are the modules that it imports when it runs.
            return obj.co_code, obj.co_consts, obj.co_names, obj.co_varnames
        if isinstance(obj, CellType):
            return [] if obj == CellType() else [obj.cell_contents]
        if isinstance(obj, set | frozenset):
            return sorted(obj, key=repr)
        if isinstance(obj, FunctionType | type):
            return self._definition(obj)
        array = as_numpy(obj)
        return None if array is obj else [array]

    def _definition(self, obj: Any) -> Any:
        self.modules.add(str(obj.__module__))
        if id(obj) in self._seen or (obj.__module__ not in self._by_value and "<" not in obj.__qualname__):
            return obj.__module__, obj.__qualname__
        self._seen[id(obj)] = obj
        if isinstance(obj, type):
            kept = {k: v for k, v in vars(obj).items() if callable(v) or not k.startswith(("__", "_abc"))}
            return obj.__name__, obj.__bases__, kept
        used = {name: obj.__globals__[name] for name in _names(obj.__code__) if name in obj.__globals__}
        used.pop("__file__", None)
        return obj.__code__, obj.__defaults__, obj.__kwdefaults__, obj.__closure__, used


def _names(code: CodeType) -> Iterator[str]:
    yield from (
        step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    )
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
