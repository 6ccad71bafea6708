import os
import runpy
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

N_ROWS = 1_000_000


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory as Linux gives it")
@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}], ids=["plain", "decimal-commas"])
def test_fit_takes_a_million_rows_of_ten_columns_in_a_minute_and_2_gb(form, ratio, tmp_path):
    rng = np.random.default_rng(0)
    inputs = rng.uniform(-1, 1, (N_ROWS, 5))
    drives = inputs + 0.05 * rng.normal(size=inputs.shape)
    states = [lfilter([0, 1], [1, -rate], drives[:, i]) for i, rate in enumerate(np.linspace(0.5, 0.9, 5))]
    log = tmp_path / "log.csv"
    table = np.hstack([np.transpose(states) @ rng.normal(size=(5, 5)), inputs])
    pd.DataFrame(table, columns=list("abcdeuvwxy")).to_csv(log, index=False, **form)
    command = [sys.executable, "-m", "sparse_harness", "fit", log, "--features", tmp_path / "features.csv"]
    used = {}

    def fit():
        start = time.perf_counter()
        columns = ["--observations", "a,b,c,d,e", "--inputs", "u,v,w,x,y"]
        with subprocess.Popen([*command, *columns], stdout=subprocess.PIPE, text=True) as process:
            assert "10 terms" in process.stdout.read()
            usage = os.wait4(process.pid, 0)[2]
        used.update(wall_s=time.perf_counter() - start, cpu_s=usage.ru_utime + usage.ru_stime)
        used.update(memory_mb=usage.ru_maxrss / 1024)

    ratio(fit, lambda: pd.read_csv(log, **form), rounds=1)
    print(", ".join(f"{name} {value:.0f}" for name, value in used.items()))
    assert used["wall_s"] < 60 and used["memory_mb"] < 2000


@pytest.mark.parametrize("seed", [0, 2, 4], ids=["2-sensors", "1-sensor", "4-sensors"])
def test_fit_takes_2000_rows_with_hidden_states_in_10_s(seed, ratio, benchmark, tmp_path):
    plants = runpy.run_path(str(Path(__file__).parents[1] / "fixtures" / "plants.py"))
    outputs, inputs = plants["plant"](seed)
    np.savetxt(tmp_path / "log.txt", np.hstack([outputs, inputs]))
    seen, driving = np.split(
        np.arange(1, 1 + outputs.shape[1] + inputs.shape[1]).astype(str), [outputs.shape[1]]
    )
    command = [sys.executable, "-m", "sparse_harness", "fit", tmp_path / "log.txt"]
    command += ["--observations", ",".join(seen), "--inputs", ",".join(driving)]
    arx = partial(plants["held_out_error"], plants["arx"], outputs, inputs)
    ratio(lambda: subprocess.run(command, check=True, capture_output=True), arx, rounds=2)
    assert len(outputs) == 2000 and benchmark.stats.stats.min < 10
