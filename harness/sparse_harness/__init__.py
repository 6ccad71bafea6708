"""The learner contract, the scores and the runner of sparse-envs."""

import lazy_loader

# `__init__.pyi` lists the public names. They are loaded on first use, so that neither `--help` nor a
# learner's process waits for SciPy and matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
