"""Checks users' paths, and writes files so that a kill or a full disk leaves each as it was, or whole.

All that is new goes into a hidden draft beside its place, and is then renamed. The next write to that place
removes the drafts that killed commands left.
"""

import ctypes
import errno
import os
import platform
import secrets
import shutil
import sys
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import psutil

from sparse_harness.errors import UsageError

DRAFT_PREFIX = ".draft-"
_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


def user_path(given: str | os.PathLike[str]) -> Path:
    """Return a path with a leading `~` expanded. It need not exist, but can safely be asked whether it does.

    Raises:
        UsageError: if it names the home of no user, is too long, runs in a loop, or may not be looked at.
    """
    shown = f"{os.fspath(given)!r:.80}"
    try:
        path = Path(given).expanduser()
    except RuntimeError:
        raise UsageError(
            f"The path {shown} starts with the home folder of an unknown user. Write the folder out."
        ) from None
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            path.stat()
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"The path {shown} cannot be used: {cause}. Choose another.") from None
    return path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once it is written and on disk, or raise `OSError`."""
    if Path(path).exists() and not Path(path).is_file():  # Such as /dev/stdout, which holds nothing to lose.
        with open(path, "wb") as file:
            yield file
        return
    target = Path(path).resolve()
    with _draft_of(target) as draft:
        with _filling(draft, target) as file:
            yield file
        draft.replace(target)


def write_whole(path: str | os.PathLike[str], content: bytes) -> None:
    """Give the file `path` this content, or raise `OSError` and leave it as it was."""
    with replacing(path) as file:
        file.write(content)


def write_all(contents: Mapping[Path, bytes]) -> None:
    """Write files and their folders. None changes until all are on disk, and then they do in this order."""
    with ExitStack() as stack:
        drafts = {}
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            target = path.resolve()
            drafts[target] = stack.enter_context(_draft_of(target))
            with _filling(drafts[target], target) as file:
                file.write(content)
        for target, draft in drafts.items():
            draft.replace(target)


@contextmanager
def replacing_folder(path: Path) -> Iterator[Path]:
    """Yield a copy of the folder `path`, or an empty one, whose files then take its place all at once.

    Where the system cannot exchange two folders, a kill can leave the old one under a hidden name. Call
    `restore_folder` before looking for it.
    """
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    restore_folder(target)
    with _draft_of(target) as holder:
        holder.mkdir()
        # One level down, where a search among the folders beside it never looks.
        draft = holder / target.name
        if not target.exists():
            draft.mkdir()
            yield draft
            draft.rename(target)
            return
        shutil.copytree(target, draft, symlinks=True)
        yield draft
        if not exchange(draft, target):
            try:
                target.rename(_previous(target))
                draft.rename(target)
            finally:
                restore_folder(target)


def restore_folder(path: Path) -> None:
    """Clear up after a killed `replacing_folder`. The old folder comes back, unless the new one came."""
    target = path.resolve()
    with _draft_of(target) as draft:
        if _previous(target).exists():
            # It is removed as a draft, so that half of it is never put back.
            _previous(target).rename(draft if target.exists() else target)


def holds_anything(path: Path) -> bool:
    """Return whether `path` is a file with content, which writing there would lose."""
    return path.is_file() and path.stat().st_size > 0


@contextmanager
def _draft_of(target: Path) -> Iterator[Path]:
    """Yield a free path beside `target`, and remove what is left there. No two writers share one."""
    # With the machine's name, since a process id says nothing of the others that share a file system.
    prefix = f"{DRAFT_PREFIX}{zlib.crc32(os.fsencode(f'{platform.node()}/{target.name}')):08x}-"
    for left in target.parent.glob(f"{prefix}*"):
        with suppress(ValueError):
            if not psutil.pid_exists(int(left.name.removeprefix(prefix).partition("-")[0])):
                _remove(left)
    draft = target.with_name(f"{prefix}{os.getpid()}-{secrets.token_hex(4)}")
    try:
        yield draft
    except OSError as error:
        if error.filename == str(draft):
            error.filename = str(target)
        raise
    finally:
        _remove(draft)


@contextmanager
def _filling(draft: Path, target: Path) -> Iterator[BinaryIO]:
    # A rename asks only the folder for permission.
    if target.exists() and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(target))
    with draft.open("xb") as file:
        with suppress(OSError):  # There may be no file yet, or a file system without modes.
            shutil.copymode(target, draft)
        yield file
        file.flush()
        os.fsync(file.fileno())


def _remove(draft: Path) -> None:
    with suppress(OSError):
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink()


def _previous(folder: Path) -> Path:
    return folder.with_name(f".{folder.name}.previous")


def exchange(one: Path, other: Path) -> bool:
    """Swap two paths in one step, as Linux can on most file systems, and return whether that was done."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return rename is not None and not rename(_AT_FDCWD, bytes(one), _AT_FDCWD, bytes(other), _RENAME_EXCHANGE)
