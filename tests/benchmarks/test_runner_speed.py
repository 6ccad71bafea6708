import os
from pathlib import Path

import pytest

from sparse_harness import evaluate

EXAMPLE = Path(__file__).parents[2] / "examples" / "least_squares.py"


def with_jobs(jobs):
    return lambda: evaluate(f"{EXAMPLE}:learn", worlds=20, jobs=jobs)


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
def test_two_jobs_against_one(ratio):
    assert ratio(with_jobs(2), with_jobs(1), rounds=2) >= 1.4
