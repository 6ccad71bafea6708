"""The learner contract, the scores and the runner of sparse-envs. `__init__.pyi` lists the public names."""

import lazy_loader

# Loaded on first use, so that neither `--help` nor a learner's process waits for SciPy and matplotlib.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
