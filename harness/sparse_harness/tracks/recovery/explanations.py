"""What a recovery task tests, in plain words."""

from sparse_harness.tasks.recordings import GIVEN_PERCENT, RECORDING
from sparse_harness.tasks.task import Task
from sparse_harness.tracks.recovery.metrics import RecoveryOptions

_DYNAMICS = {
    "VectorIncrement-v0": "The hidden state is a row of counters, and each action raises one of them. So the "
    "effect of an action points straight at one latent, and the task tests whether a learner can use that.",
    "LockedIncrement-v0": "The hidden state is a row of counters, and a counter can be raised only once the "
    "one before it is high. Random play never reaches the last ones, so a learner must choose its actions.",
    "CombinationLock-v0": "The hidden state is a row of counters that go up and down, and a counter moves "
    "only while the one before it is high. The reward does not show the way, and a learner cannot model a "
    "counter that it has never moved. So the task tests deliberate exploring.",
    "SparseBandit-v0": "The world has no memory: each action sets a few latents, and leaves the rest near "
    "zero. A learner must find the one basis in which every action has few effects. That grows harder as "
    "each action sets more latents.",
    "SparsePassive-v0": "There are no actions, and the latents drift under noise. A learner must tell them "
    "apart by how they move over time, or by the shape of their noise.",
    "SparseLinear-v0": "Each latent's next value is a weighted sum of a few latents and a few actions. A "
    "learner must find the basis in which both kinds of influence are sparse. The fewer actions there are, "
    "the less their effects give away.",
    "SparseMechanisms-v0": "Each latent's next value is a curved function of a few latents or actions. The "
    "task tests whether a sparse graph is enough to single out the latents, where no matrix describes how "
    "they move. A model needs a transition of its own to solve it, but its features are scored anyway.",
    "OpenSpiel-v0": "The hidden state is the board of a game, and each move changes only a few squares. Only "
    "some moves are legal at a time, and some are rare.",
    RECORDING: "The latents were measured on a real machine, so they obey no tidy equation. A learner gets "
    f"the first {GIVEN_PERCENT}% of the steps, and is scored on the rest.",
}
_MIXINGS = {
    "linear": "A learner never sees the latents. Each of its observations is a weighted sum of all of them.",
    "nonlinear": "A learner sees the latents only through a small neural network, which no matrix undoes.",
    "curved": "A learner sees the latents only on a curved surface, which it must flatten.",
    "mlp": "A learner sees the latents only through a deep neural network, which no matrix undoes.",
    "sprites": "A learner sees only images of moving shapes. Finding the shapes is not enough, since the "
    "place of each still mixes several latents.",
}


def explain_task(task: Task) -> list[str]:
    """Return paragraphs on how the task's world moves, how it is seen, and what counts as success."""
    paragraphs = [_DYNAMICS.get(task.env), _MIXINGS.get(str(task.settings.get("mixing", "linear")))]
    if RecoveryOptions.of(task).hide_n_latents:
        paragraphs.append("It is not told how many latents there are.")
    return [*filter(None, paragraphs), _goal(task)]


def _goal(task: Task) -> str:
    if task.recording:
        return "A recording has no true graph, so no run is solved. Only the features are scored."
    goal = (
        "A run is solved when its model gives and predicts every latent with a squared error of at most "
        f"{RecoveryOptions.of(task).tolerance:g}, and has no more non-zero weights than the truth."
    )
    if RecoveryOptions.of(task).unique_truth:
        return f"{goal} Each of its features must also stand for one true latent, with every true edge."
    return f"{goal} Other bases may be as sparse here, so its features need not be the true latents."
