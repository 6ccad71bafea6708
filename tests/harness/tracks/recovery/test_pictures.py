import io

import numpy as np
import pytest
from matplotlib.collections import LineCollection
from matplotlib.image import imread

from sparse_baselines import action_inverse
from sparse_harness import Model, Transitions, UsageError, draw_graph, evaluate
from sparse_harness.reporting.plots import draw_run
from sparse_harness.running.evaluate import run_here


def edges(axes):
    """Read a drawn graph back, as (source, target) labels."""
    names = {(x, round(y, 6)): label.get_text() for label in axes.texts for x, y in [label.xy]}
    lines = [line for c in axes.collections if isinstance(c, LineCollection) for line in c.get_segments()]
    return {tuple(names[x, round(y, 6)] for x, y in line) for line in lines}


def panels(figure):
    return {axes.get_title(): axes for axes in figure.axes}


def test_a_models_own_matrices_are_drawn_under_the_given_names():
    model = Model(np.eye(2), state_matrix=[[0.9, 0], [-0.3, 1e-17]], action_matrix=[[0, 1], [1, 0]])
    figure = draw_graph(model, feature_names=["a", "$b^$"], input_names=["heat", "fan"])
    assert edges(figure.axes[0]) == {("a", "a"), ("a", "$b^$"), ("fan", "a"), ("heat", "$b^$")}
    figure.savefig(io.BytesIO(), dpi=20)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-4, 0), (1e3, 7)])
def test_a_fitted_graph_does_not_depend_on_the_features_scale_or_origin(scale, shift):
    rng = np.random.default_rng(0)
    states, inputs = rng.normal(size=(500, 2)), np.eye(4)[rng.integers(4, size=500)]
    later = states @ np.array([[0.5, 0], [0.4, 0.2]]).T + inputs[:, :2]
    model = Model(lambda observations: (observations + shift) * [scale, 1])
    found = edges(draw_graph(model, Transitions(states, inputs, later)).axes[0])
    assert found == {("f0", "f0"), ("f0", "f1"), ("f1", "f1"), ("u0", "f0"), ("u1", "f1")}


def test_every_node_of_a_large_graph_has_a_legible_label_of_its_own():
    model = Model(np.eye(50), state_matrix=np.eye(50), action_matrix=np.tile(np.eye(50), 4))
    figure = draw_graph(model)
    labels = figure.axes[0].texts
    assert len(labels) == 50 + 50 + 200 and len(edges(figure.axes[0])) == 250
    sizes = [label.get_fontsize() for label in labels]
    assert min(sizes) >= 6 and sum(sizes[100:]) < 72 * (figure.get_figheight() - 1)


def test_a_graph_without_inputs_or_edges_is_drawn():
    figure = draw_graph(Model(np.eye(2), state_matrix=np.zeros((2, 2)), action_matrix=np.zeros((2, 0))))
    assert figure.axes[0].get_title() == "0 edges"


def test_bad_arguments_of_draw_graph_name_their_cause():
    own = Model(np.eye(2), state_matrix=np.eye(2), action_matrix=np.eye(2))
    data = Transitions(np.eye(2), np.ones((2, 1)), np.eye(2))
    for model, options, cause in [
        (Model(np.eye(2)), {}, r"draw_graph\(model, data\)"),
        (own, {"input_names": ["one"]}, "input_names must be a list of 2"),
        (own, {"data": data}, "data has 1 inputs"),
        (Model(np.ones((600, 2))), {"data": data}, "The most is 512"),
        (np.eye(2), {}, "Model"),
    ]:
        with pytest.raises(ValueError, match=cause):
            draw_graph(model, **options)


def test_a_solved_run_shows_the_true_graph_after_decoding(made_up):
    def learn(problem):
        problem.log(loss=1.0)
        problem.log(loss=0.5)
        return action_inverse.learn(problem)

    drawn = panels(draw_run(made_up("a", True)[0], run_here(learn, "increment-5").arrays))
    expected = {(f"{source}{index}", f"f{index}") for source in "fu" for index in range(5)}
    assert edges(drawn["After decoding: 10 edges"]) == expected
    assert len(edges(next(axes for title, axes in drawn.items() if title.startswith("Before")))) > 20
    assert list(drawn["loss"].lines[0].get_ydata()) == [1.0, 0.5]


def test_adjacent_graphs_list_their_inputs_in_one_order(made_up):
    truth = np.array([[1, 0, 0, 1, 0], [0, 1, 1, 0, 0.0]])
    swapped_with_bias = np.array([[1, 0, 1, 0, 1], [0, 1, 0, 1, 0.0]])
    arrays = {"true_model": truth, "learned_model": swapped_with_bias, "observation_model": np.ones((2, 5))}
    drawn = panels(draw_run(made_up("a", False)[0], arrays))
    graphs = [axes for title, axes in drawn.items() if title.endswith("edges")]
    from_top = [sorted((t.xy[1], t.get_text()) for t in axes.texts if t.xy[0] == 1) for axes in graphs]
    assert [[name for _, name in labels] for labels in from_top] == [["u1", "u0", "bias"]] * 2 + [
        ["u1", "u0"]
    ]
    assert {("u0", "f0"), ("u1", "f1"), ("bias", "f0")} < edges(graphs[1])


def test_spare_features_do_not_shift_the_truths_columns(made_up):
    truth, learned = np.array([[0.5, 1.0, 0.0]]), np.array([[0.5, 0.3, 0.0, 0.0], [0.0, 0.0, 0.0, 0.2]])
    arrays = {"true_model": truth, "learned_model": learned, "observation_model": truth}
    drawn = panels(draw_run(made_up("a", False)[0], arrays))
    cells = {
        title: drawn[title].collections[0].get_array().filled(0).tolist()
        for title in ("True matrix", "Edges")
    }
    in_both, extra, missing = 1, 2, 3
    assert cells["True matrix"] == [[0.5, 0, 1, 0], [0, 0, 0, 0]]
    assert cells["Edges"] == [[in_both, extra, missing, 0], [0, 0, 0, extra]]


@pytest.mark.parametrize(("learner", "task"), [("eigenbasis", "passive-10"), ("fourier", "mountain-car")])
def test_show_draws_a_real_run_of_either_track(learner, task, invoke, folder):
    evaluate(learner, tasks=[task], worlds=1, out="runs.jsonl", name="$x^$")
    invoke("show", "runs.jsonl", "--task", task, "--out", "new/run.png")
    assert imread("new/run.png")[..., :3].std() > 0.05


@pytest.mark.parametrize("suite", ["quick", "value"])
def test_show_gives_a_failed_runs_error(suite, made_up, saved, invoke, folder):
    records = made_up("a", "crashed", suite=suite, worlds=1)
    invoke("show", saved(records), "--task", records[0].task, "--out", "run.svg")
    assert "crashed: it broke" in (folder / "run.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--task", "increment5"], "Did you mean 'increment-5'"),
        (["--world", "7"], "from 0 to 2"),
        (["--repeat", "1"], "no repeat 1"),
        (["--out", "results.jsonl"], "End its name with .png"),
        ([], "missing or damaged"),
    ],
)
def test_bad_arguments_of_show_name_their_cause(options, cause, made_up, saved, invoke, folder):
    with pytest.raises(UsageError, match=cause):
        invoke("show", saved(made_up("a", True)), "--task", "increment-5", "--out", "run.png", *options)
