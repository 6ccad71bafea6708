"""Reruns an entry with the public key and with a fresh one, and records the verdict."""

import os
import platform
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean

import numpy as np
import tomli_w

from sparse_harness.errors import UsageError, unknown
from sparse_harness.files import write_whole
from sparse_harness.leaderboard.agreement import differences, disputed_tasks, shortfalls
from sparse_harness.leaderboard.entries import VERIFICATION, Entry, Verification
from sparse_harness.leaderboard.reproducing import Launch, install_entry, run_arguments
from sparse_harness.records.record import OWN_BUILD, change_in, first_change
from sparse_harness.records.results_file import load_records
from sparse_harness.reporting.statistics.results import LearnerResult, gather
from sparse_harness.tasks.task import PUBLIC_KEY

# Against 3 fresh worlds, even a fall from all solved to none would not be significant.
FEW_WORLDS = 10
ENOUGH_FRESH_WORLDS = 20


@dataclass(frozen=True)
class Verdict:
    """The disagreements of the reruns. Without any, `withheld` says why the entry was still not marked."""

    disagreements: list[str]
    withheld: str | None = None


def rerun_entry(
    entry: Entry,
    *,
    install: bool = False,
    learner: str | None = None,
    python: str | None = None,
    tasks: Sequence[str] = (),
    worlds: int | None = None,
    jobs: int = 1,
) -> Verdict:
    """Run the entry's code, and mark it verified if full reruns of that very code agree with it.

    The arguments are the options of `sparse-envs verify --rerun`.

    Raises:
        UsageError: for an unknown task, or if the code cannot be installed or does not finish, or
            scores by another revision than the entry.
    """
    for task in tasks:
        if task not in entry.result.tasks:
            raise unknown(f"task in the suite {entry.suite.name} named", task, entry.result.tasks)
    if entry.result.records[0].interpreter and not (install or python):
        raise UsageError(
            "This entry ran under a Python of its own. Name one with --python, or add --install."
        )
    if python and not entry.result.records[0].interpreter:
        raise UsageError("This entry ran under the harness's own Python. Leave out --python.")
    n_worlds = min(worlds or entry.suite.n_worlds, entry.suite.n_worlds)
    whole = n_worlds == entry.suite.n_worlds and (not tasks or set(tasks) == set(entry.result.tasks))
    n_fresh = ENOUGH_FRESH_WORLDS if worlds is None and n_worlds < FEW_WORLDS else n_worlds
    with tempfile.TemporaryDirectory(prefix="sparse-envs-verify-") as name:
        scratch = Path(name)
        here = Launch(sys.executable, Path.cwd(), learner or entry.card.entry_point, python)
        launch = install_entry(entry, scratch, python) if install else here
        run = partial(run_again, entry, launch, jobs)
        public = run(scratch / "public.jsonl", PUBLIC_KEY, n_worlds, tasks, {})
        if public.revisions != [entry.score_revision]:
            raise UsageError(
                f"The entry has revision {entry.score_revision} of the scores, and the reruns have revision "
                f"{public.revisions[0]}. Rerun its own commit with --install, or submit it anew."
            )
        reruns = [public.records]
        for number, rounding in enumerate(other_roundings()):
            if not (disputed := disputed_tasks(entry.result.records, *reruns)):
                break
            reruns.append(run(scratch / f"{number}.jsonl", PUBLIC_KEY, n_worlds, disputed, rounding).records)
        if found := differences(entry.result.records, *reruns):
            if change := first_change([*entry.result.records, *public.records]):
                found.append(f"The reruns used another version of {change}, which may be the cause.")
            return Verdict(found)
        fresh = run(scratch / "fresh.jsonl", secrets.token_hex(16), n_fresh, tasks, {})
    if found := list(shortfalls(entry.result, fresh)):
        return Verdict(found)
    if not whole or n_fresh < FEW_WORLDS:
        return Verdict([], "only reruns without --task and --worlds verify an entry")
    if not install and (change := change_in(_own_code(entry.result), _own_code(public))):
        return Verdict([], f"{change} here is not that of the records, and --install would fetch that")
    _mark(entry, fresh, n_fresh, install)
    return Verdict([])


def other_roundings() -> list[dict[str, str]]:
    """Return sets of environment variables, each of which makes the libraries compute as an older processor.

    They pick the code of NumPy, OpenBLAS, torch and torch's MKL. A library ignores a name that it lacks.
    """
    simd = np.show_config(mode="dicts")["SIMD Extensions"]
    found = simd.get("found", [])
    avx512 = [name for name in found if name.startswith(("AVX512", "X86_V4"))]
    has_avx2 = not {"AVX2", "X86_V3"}.isdisjoint([*found, *simd.get("baseline", [])])

    def without(features: list[str]) -> dict[str, str]:
        name = "NPY_DISABLE_CPU_FEATURES"
        return {name: " ".join([*os.environ.get(name, "").replace(",", " ").split(), *features])}

    def kernels(openblas: str, torch: str, mkl: str) -> dict[str, str]:
        return {"OPENBLAS_CORETYPE": openblas, "ATEN_CPU_CAPABILITY": torch, "MKL_CBWR": mkl}

    roundings = [without(avx512)] if avx512 else []
    if has_avx2:  # These instructions would crash a processor that lacks them.
        roundings.append(without(avx512) | kernels("Haswell", "avx2", "AVX2"))
        roundings.append(kernels("Sandybridge", "avx2", "COMPATIBLE"))
    is_arm = platform.machine().lower() in ("aarch64", "arm64")
    roundings.append(without(found) | kernels("ARMV8" if is_arm else "Nehalem", "default", "AUTO"))
    roundings.append(kernels("CORTEXA53" if is_arm else "Prescott", "default", "COMPATIBLE"))
    return roundings


def _own_code(result: LearnerResult) -> dict[str, str]:
    """Return the runs' account without the released packages, in which honest machines may differ."""
    used = (each for record in result.records for each in record.used.items())
    return {name: version for name, version in used if "#" in name or OWN_BUILD in version}


def run_again(
    entry: Entry,
    launch: Launch,
    jobs: int,
    out: Path,
    key: str,
    n_worlds: int,
    tasks: Sequence[str],
    rounding: dict[str, str],
) -> LearnerResult:
    command = [launch.python, "-P", "-m", "sparse_harness"]
    command += run_arguments(entry, launch.learner, tasks)
    command += ["--python", launch.own_python] if launch.own_python else []
    command += ["--jobs", str(jobs), "--key", key, "--worlds", str(n_worlds), "--out", str(out)]
    # Its exit code only says that some runs failed, as the published ones may have.
    subprocess.run(command, cwd=launch.folder, env=os.environ | rounding, check=False)
    results = gather(load_records(out) if out.exists() else [])
    if not results or results[0].n_missing:
        raise UsageError(
            f"The rerun of {launch.learner} did not finish; see its message above. If the code is not here, "
            "point at it with --learner, or fetch it with --install."
        )
    return results[0]


def _mark(entry: Entry, fresh: LearnerResult, n_fresh: int, installed: bool) -> None:
    record = fresh.records[0]
    verification = Verification(
        entry_sha256=entry.sha256,
        fresh_key=record.key,
        fresh_worlds=n_fresh,
        fresh_score=round(fmean(task.score for task in fresh.tasks.values()), 6),
        installed=installed,
        version=record.version,
        hardware=record.hardware,
    )
    path = entry.folder / VERIFICATION
    try:
        write_whole(path, tomli_w.dumps(verification.model_dump()).encode())
    except OSError as error:
        raise UsageError(f"The reruns agree, but {path} cannot be written: {error.strerror}.") from None
