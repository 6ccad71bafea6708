"""`fit_log` on plants whose equations are known, and beside two textbook methods."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import signal
from scipy.optimize import approx_fprime

from sparse_harness import Transitions, UsageError, fit_log
from sparse_harness.logs.simulation import FreeRun, Runs, System

PLANTS = runpy.run_path(str(Path(__file__).parents[2] / "fixtures" / "plants.py"))
PUBLIC_LOGS = {
    "dryer.dat": (["2"], ["1"]),
    "glassfurnace.dat": (list(map(str, range(5, 11))), ["2", "3", "4"]),
    "dataBenchmark.csv": (["yEst"], ["uEst"]),
    "armadillo_data_H2.csv": (["T_int"], ["T_ext", "P_hea", "I_sol"]),
    "buck_id.csv": (["y"], ["input"]),
}


def driven(numerator, denominator, *, shocks=0.0, noise=0.0, level=0.0, n_rows=500, seed=0):
    rng = np.random.default_rng(seed)
    pushes = rng.uniform(0, 1, n_rows)
    outputs = signal.lfilter(numerator, denominator, pushes) + rng.normal(0, noise, n_rows)
    outputs += signal.lfilter([1], denominator, rng.normal(0, shocks, n_rows))
    return pd.DataFrame({"y": outputs + level, "u": pushes, "time": np.arange(n_rows) / 4})


def impulse_response(saved, n_steps=30):
    a, b, c = (np.array(saved[name]) for name in ("state_matrix", "action_matrix", "readout"))
    return signal.dimpulse((a, b, c, np.zeros((1, 1)), 1), n=n_steps)[1][0][:, 0]


def saved_fit(log, **options):
    model = fit_log(log, "y", "u", **options)
    model.save("model.json")
    return model, json.loads(Path("model.json").read_text())


def test_the_slopes_of_a_free_run_are_those_of_its_loss():
    rng = np.random.default_rng(0)
    parts = [Transitions(*rng.normal(size=(3, n_steps, 2))) for n_steps in (20, 9)]
    runs, start = Runs.of(parts), np.append(rng.normal(0, 0.3, 18), rng.normal(size=8))

    def system(entries):
        return System(entries[:18].reshape(3, 6), entries[18:].reshape(2, 4))

    run = FreeRun(system(start), runs)
    pulls = run.slopes(system(np.ones(26)))[0].sum(axis=(0, 1))
    measured = approx_fprime(start, lambda entries: FreeRun(system(entries), runs).loss)
    np.testing.assert_allclose(-2 * pulls, measured, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("numerator", "denominator", "noise", "n_states"),
    [
        pytest.param([0, 0.3, 0.2], [1, -1.6, 0.85], 0.02, 2, id="an oscillator with one sensor"),
        pytest.param([0, 0, 0, 0, 0.5], [1, -0.8], 0.0, 4, id="an input that acts late"),
        pytest.param([0, 0, 0, 0.1], [1, -1.5, 0.7], 0.01, 3, id="both"),
        pytest.param([0, 0.5], [1, -0.9], 0.1, 1, id="a noisy sensor"),
    ],
)
def test_the_saved_model_is_the_plant_in_the_users_units(numerator, denominator, noise, n_states, folder):
    log = driven(numerator, denominator, noise=noise, level=50)
    model, saved = saved_fit(log)
    truth = signal.lfilter(numerator, denominator, np.eye(1, 30)[0])
    assert impulse_response(saved) == pytest.approx(truth, abs=0.05 * truth.max())
    assert n_states <= len(saved["bias"]) <= n_states + (n_states == 3)
    names = "format_version", "period", "time_unit", "observation_names", "input_names"
    assert [saved[name] for name in names] == [1, 0.25, "time", ["y"], ["u"]]
    state, simulated = np.zeros(len(model.bias)), []
    for push in log.u:
        simulated += list(model.readout @ state + model.readout_bias)
        state = model.state_matrix @ state + model.action_matrix @ [push] + model.bias
    error = np.sqrt(np.mean((simulated - log.y)[350:] ** 2))
    assert error == pytest.approx(model.free_run_error[0], rel=0.05, abs=1e-6) and error < 1.2 * noise + 1e-6


@pytest.mark.parametrize("poles", [[0.5, 0.9], [-0.4, 0.6, 0.95]], ids=str)
def test_a_log_without_noise_gets_no_spare_states(poles):
    pushes = np.random.default_rng(0).random((len(poles), 400))
    modes = [signal.lfilter([0, 1], [1, -pole], push) for pole, push in zip(poles, pushes, strict=True)]
    inputs = {f"u{number}": push for number, push in enumerate(pushes)}
    model = fit_log({"y": sum(modes), **inputs}, "y", list(inputs))
    assert np.sort(np.linalg.eigvals(model.state_matrix)) == pytest.approx(poles, abs=0.005)


def test_a_given_delay_and_number_of_states_are_kept(folder):
    log = driven([0, 0, 0, 0.5], [1, -0.8], noise=0.01)
    assert impulse_response(saved_fit(log, delay=2)[1], 5) == pytest.approx([0, 0, 0, 0.5, 0.4], abs=0.01)
    assert len(saved_fit(log, delay=0, n_latents=3)[1]["bias"]) == 3
    with pytest.raises(UsageError, match="multiple of the 2"):
        saved_fit(log, delay=1, every=2)


@pytest.mark.parametrize(("pole", "noise"), [(1, 0.05), (1.02, 0.001)], ids=["integrator", "unstable"])
def test_a_plant_that_does_not_settle_keeps_its_pole(pole, noise):
    model = fit_log(driven([0, 0.1], [1, -pole], noise=noise, n_rows=300), "y", "u")
    assert abs(np.linalg.eigvals(model.state_matrix)).max() == pytest.approx(pole, abs=5e-4)


def test_a_ringing_without_inputs_has_two_states():
    times = np.arange(400)
    ringing = 0.995**times * np.cos(0.4 * times) + np.random.default_rng(0).normal(0, 0.005, 400)
    poles = np.linalg.eigvals(fit_log({"y": ringing}, "y").state_matrix)
    assert np.sort_complex(poles) == pytest.approx(0.995 * np.exp([-0.4j, 0.4j]), abs=0.005)


@pytest.mark.slow
def test_a_slow_decay_is_no_integrator_and_its_interval_covers_it():
    n_covered = 0
    for seed in range(6):
        model = fit_log(
            driven([0, 0.5], [1, -0.97], shocks=0.15, level=3, n_rows=300, seed=seed)[60:], "y", "u"
        )
        margin = float(re.search(r"f0': f0 ±([\d.]+)", repr(model))[1])
        n_covered += (
            model.state_matrix.shape == (1, 1) and abs(model.state_matrix[0, 0] - 0.97) < margin < 0.1
        )
    assert n_covered >= 5


def test_the_printed_digits_give_the_printed_error():
    log = driven([0, 0.512345678], [1, -0.912345678], level=101_325).round(5)
    model = fit_log(log, "y", "u")
    terms = re.search(r"f0' = (\S+) f0 \+ (\S+) u \+ (\S+)", repr(model)).groups()
    decay, gain, constant = map(float, terms)
    errors = (log.y.shift(-1) - decay * log.y - gain * log.u - constant)[349:]
    assert "f0 = y\n" in repr(model) and model.one_step_error[0] < 1e-5
    assert np.sqrt((errors**2).mean()) == pytest.approx(model.one_step_error[0], rel=0.02)


def test_an_input_that_the_state_decides_is_refused():
    log = driven([0, 0.5], [1, -0.9], shocks=0.1)
    with pytest.raises(
        UsageError, match=r"'v' is a function of the observations.*cannot tell their weights apart"
    ):
        fit_log(log.assign(v=(2 - 0.4 * log.y).round(4)), "y", ["u", "v"])


def test_the_command_takes_several_files_and_writes_all_its_own(invoke, folder):
    for seed in (0, 1):
        driven([0, 0, 0, 0.1], [1, -1.5, 0.7], noise=0.01, n_rows=200, seed=seed).to_csv(f"{seed}.csv")
    outputs = "--save", "m.json", "--plot", "p.png", "--graph", "g.png", "--features", "f.csv"
    text = invoke("fit", "0.csv", "1.csv", "--observations", "y", "--inputs", "u", *outputs).output
    assert "Hidden states" in text and "one step of 0.25" in text and Path("p.png").stat().st_size > 10_000
    saved, features = json.loads(Path("m.json").read_text()), pd.read_csv("f.csv", index_col=["file", "row"])
    second = features.loc[2]
    shown = second @ saved["readout"][0][: second.shape[1]] + saved["readout_bias"][0]
    assert abs(shown.to_numpy() - pd.read_csv("1.csv").y[second.index - 2]).max() < 0.05


def compared(logs):
    """Return the geometric means of the free-run errors of `fit_log`, ARX and N4SID."""
    errors = []
    for outputs, inputs in logs:
        frame = pd.DataFrame(np.hstack([outputs, inputs])).rename(columns=lambda number: f"c{number}")
        model = fit_log(frame, *np.split(frame.columns, [outputs.shape[1]]))
        own = np.mean(model.free_run_error / outputs[len(outputs) * 7 // 10 :].std(axis=0))
        errors.append(
            [own, *(PLANTS["held_out_error"](PLANTS[name], outputs, inputs) for name in ("arx", "n4sid"))]
        )
    means = np.exp(np.log(errors).mean(axis=0))
    print(f"\n{np.round(errors, 3)}\nfit, ARX and N4SID: {means.round(3)}")
    return means


@pytest.mark.slow
def test_on_simulated_plants_it_is_no_worse_than_arx_or_n4sid():
    pytest.importorskip("nfoursid")
    own, *others = compared(map(PLANTS["plant"], range(100, 120)))
    assert own <= min(others)


@pytest.mark.slow
def test_on_public_logs_it_beats_them(whole_recordings):
    pytest.importorskip("nfoursid")
    logs = [
        Transitions.from_table(whole_recordings / "logs" / name, *roles)
        for name, roles in PUBLIC_LOGS.items()
    ]
    own, *others = compared((log.observations, log.inputs) for log in logs)
    assert own <= 0.85 * min(others)
    with pytest.warns(match="resampled to a period of 0.1|same time"):
        battery = fit_log(whole_recordings / "logs" / "multipulse_hppc.xlsx", "Voltage", "Current")
    assert battery.period == 0.1
