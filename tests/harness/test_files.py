"""Files are written whole, and a picture replaces only an earlier one of its command."""

import os
import sys
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest
from matplotlib.figure import Figure

from sparse_harness import Transitions, UsageError
from sparse_harness.files import replacing, write_all, write_whole
from sparse_harness.reporting.plots import SUFFIXES, save_figure


def test_an_error_while_writing_leaves_the_old_file_and_no_draft(folder):
    write_whole("file", b"old")
    with pytest.raises(KeyboardInterrupt), replacing("file") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert os.listdir() == ["file"] and Path("file").read_bytes() == b"old"


def test_two_writers_of_one_file_do_not_mix(folder):
    with replacing("file") as slow:
        slow.write(b"slow, ")
        slow.flush()
        write_whole("file", b"quick")
        slow.write(b"and whole")
    assert os.listdir() == ["file"] and Path("file").read_bytes() == b"slow, and whole"


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_a_link_and_a_files_mode_stay(folder):
    name = "é" * 120
    Path(name).touch(mode=0o600)
    Path("link").symlink_to(name)
    write_whole("link", b"new")
    assert Path("link").is_symlink() and Path(name).read_bytes() == b"new"
    assert Path(name).stat().st_mode & 0o777 == 0o600


def test_no_file_of_several_changes_unless_all_can(folder):
    write_whole("first", b"old")
    with pytest.raises(OSError):
        write_all({Path("first"): b"new", Path("first/second"): b"new"})
    assert os.listdir() == ["first"] and Path("first").read_bytes() == b"old"


def test_an_error_names_the_file_that_was_asked_for(folder):
    with pytest.raises(FileNotFoundError, match=r"steps\.npz"):
        Transitions(np.eye(2), np.eye(2), np.eye(2)).save("absent/steps.npz")


@pytest.mark.parametrize("suffix", [*SUFFIXES, ".PNG"])
def test_a_picture_replaces_only_one_that_its_command_drew(suffix, folder):
    out = Path(f"picture{suffix}")
    Figure((1, 1)).savefig(out)
    theirs = out.read_bytes()
    with pytest.raises(UsageError, match="would be lost"):
        save_figure(Figure((1, 1)), out, "show")
    assert out.read_bytes() == theirs
    out.unlink()
    save_figure(Figure((1, 1)), out, "show")
    with pytest.raises(UsageError, match="would be lost"):
        save_figure(Figure((1, 1)), out, "fit")
    first = out.read_bytes()
    save_figure(Figure((2, 1)), out, "show")
    assert out.read_bytes() != first
    if suffix in (".png", ".jpg"):
        assert matplotlib.image.imread(out).shape[:2] == (120, 240)


def test_show_leaves_someone_elses_file_alone(made_up, saved, invoke, folder):
    Path("paper.pdf").write_text("My paper")
    with pytest.raises(UsageError, match="would be lost"):
        invoke("show", saved(made_up("a", "error", tasks=1)), "--out", "paper.pdf")
    assert Path("paper.pdf").read_text() == "My paper"
