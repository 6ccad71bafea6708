"""Pickles a model in its learner's process, with the local code that it needs."""

import io
import sys
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path
from pkgutil import resolve_name
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import cloudpickle

from sparse_envs.vector import BatchVectorEnv
from sparse_harness.contract.model import Model
from sparse_harness.contract.problem import Problem, ProxyEnv
from sparse_harness.running.learners.packages import is_own
from sparse_harness.tracks.trial import SUPERVISED

_CACHED_FUNCTION = type(lru_cache(print))
# Parts of the names of our own learners' modules. Their code is kept too, so that it is free to move.
_OUR_LEARNERS = {"sparse_baselines", SUPERVISED}
_PUBLIC = {"sparse_envs", "sparse_harness"}


def pickle_model(model: Model) -> bytes:
    """Return a pickle that holds the functions and classes of the learner's own files, and names all others.

    It then loads from any folder, and after those files have changed. If they hold something that cannot be
    pickled, such as a lock in a global, they are only named too.

    Raises:
        Exception: whatever pickling the model itself raises.
    """
    modules = [module for module in list(sys.modules.values()) if _is_own(module)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    with suppress(Exception):
        return _dump(model)
    for module in modules:
        cloudpickle.unregister_pickle_by_value(module)
    return _dump(model)


def _dump(model: Model) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(model)
    return file.getvalue()


def _is_own(module: Any) -> bool:
    if type(module) is not ModuleType or sys.modules.get(module.__name__) is not module:
        return False
    file = Path(vars(module).get("__file__") or "")
    parts = module.__name__.split(".")
    is_ours = parts[0].startswith("sparse_") and not _OUR_LEARNERS.isdisjoint(parts)
    return file.suffix == ".py" and (is_ours or is_own(file)) and file.is_file()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also takes what models often hold, and cloudpickle refuses or only names."""

    def reducer_override(self, obj: Any) -> Any:
        if (
            isinstance(obj, type | FunctionType)
            and (package := str(obj.__module__).split(".")[0]) in _PUBLIC
            and obj.__qualname__ in sys.modules[package].__all__
        ):
            return resolve_name, (f"{package}:{obj.__qualname__}",)  # Only the public names never move.
        if isinstance(obj, Problem):  # A closure that reads `problem.n_latents` holds the whole problem.
            facts = {name: value for name, value in vars(obj).items() if name[0] != "_" and name != "env"}
            return SimpleNamespace, (), facts
        # An agent often keeps the environment that it trained on.
        if type(obj) in (ProxyEnv, BatchVectorEnv):
            return SimpleNamespace, ()
        torch = sys.modules.get("torch")
        if torch and isinstance(obj, torch.nn.Module) and torch.nn.utils.parametrize.is_parametrized(obj):
            # torch refuses, since plain pickle could not find its class again. cloudpickle copies that class.
            return object.__new__, (type(obj),), torch.nn.Module.__getstate__(obj)
        if isinstance(obj, cached_property):
            return cached_property, (obj.func,), {"attrname": obj.attrname}
        if (
            isinstance(obj, _CACHED_FUNCTION)
            and obj.__module__ in cloudpickle.list_registry_pickle_by_value()
        ):
            return lru_cache, (obj.__wrapped__,)
        return super().reducer_override(obj)
