"""Finds a process's children, and measures its memory and its waiting for a core. Linux tells the most."""

import re
from contextlib import suppress
from pathlib import Path

import psutil


def children(process: psutil.Process) -> list[psutil.Process]:
    """Return the children of a process.

    Linux lists them by thread. psutil would read every process of the machine, which on a busy one takes
    longer than the time between two searches.

    Raises:
        psutil.Error: if the process has gone.
    """
    lists = []
    with suppress(OSError):
        lists = list(Path(f"/proc/{process.pid}/task").glob("*/children"))
    if not lists:
        return process.children()
    found = []
    for file in lists:
        with suppress(OSError):  # A thread or a child may end meanwhile.
            for pid in file.read_bytes().split():
                with suppress(psutil.Error):
                    found.append(psutil.Process(int(pid)))
    return found


def descendants(process: psutil.Process) -> list[psutil.Process]:
    """Return the processes below one, each after its parent."""
    found = [process]
    for parent in found:
        with suppress(psutil.Error):
            found += children(parent)
    return found[1:]


def memory_bytes(process: psutil.Process) -> int:
    """Return the resident memory of a process. On Linux, mapped files are left out, as their cache is.

    Raises:
        psutil.Error: if the process has gone.
    """
    sizes = _sizes(process, "status")
    if "RssAnon" not in sizes:
        return process.memory_info().rss
    return sizes["RssAnon"] + sizes["RssShmem"]


def unshared_bytes(process: psutil.Process) -> int:
    """Return the same, with only this process's share of the pages that others hold too. It is slower.

    Raises:
        psutil.Error: if the process has gone, or may not be inspected.
    """
    sizes = _sizes(process, "smaps_rollup")
    if "Pss_Anon" in sizes:
        return sizes["Pss_Anon"] + sizes["Pss_Shmem"]
    memory = process.memory_full_info()
    return min(getattr(memory, "pss", memory.uss), memory_bytes(process))


def cpu_time_s(process: psutil.Process) -> float:
    """Return the CPU time of a process and of the children that it has waited for.

    Raises:
        psutil.Error: if the process has gone.
    """
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def queued_time_s(pid: int, *, main_thread_only: bool = False) -> float:
    """Return how long the threads of process `pid` were ready to run but had no core, or 0 if unknown.

    Linux counts a wait only when it ends, so one that is under way is left out.
    """
    nanoseconds = 0
    with suppress(OSError):
        for file in Path(f"/proc/{pid}/task").glob(f"{pid if main_thread_only else '*'}/schedstat"):
            with suppress(OSError):  # A thread may end meanwhile.
                nanoseconds += int(file.read_bytes().split()[1])
    return nanoseconds / 1e9


def _sizes(process: psutil.Process, file: str) -> dict[str, int]:
    """Return the sizes in bytes that Linux lists in one of a process's files, or none."""
    try:
        text = Path(f"/proc/{process.pid}/{file}").read_bytes()
    except OSError:
        return {}
    return {name.decode(): int(size) * 1024 for name, size in re.findall(rb"\n(\w+):\s+(\d+) kB", text)}
