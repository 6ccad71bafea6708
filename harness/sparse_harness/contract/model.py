"""What a learner returns."""

import inspect
import sys
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sparse_envs.arguments import check_count
from sparse_envs.arrays import Array, BoolArray, as_array
from sparse_harness.contract.spec import as_rows, is_image
from sparse_harness.errors import InvalidModel
from sparse_harness.numeric import as_numpy, finite_array, real_array

# From `(N, n_obs)` observations and `(N, n_actions)` masks of the legal actions to `N` actions.
Policy = Callable[[Array, BoolArray], Any]


class Dynamics(NamedTuple):
    """Linear dynamics of features, `f' = state_matrix f + action_matrix u + bias`, as a named tuple.

    Attributes:
        state_matrix: `(n_features, n_features)`.
        action_matrix: `(n_features, n_inputs)`.
        bias: `(n_features,)`.
    """

    state_matrix: Array
    action_matrix: Array
    bias: Array

    def predict(self, features: ArrayLike, inputs: ArrayLike) -> Array:
        """Return the next features, from `(N, n_features)` `features` and `(N, n_inputs)` `inputs`."""
        return _array(features) @ self.state_matrix.T + _array(inputs) @ self.action_matrix.T + self.bias


class Model:
    """What a learner returns: a decoder `f = D(o)`, and optionally its features' dynamics and a policy.

    Args:
        decoder: an `(n_features, n_obs)` array, a callable from `(N, n_obs)` to `(N, n_features)`, or a
            torch module (called on float32, in eval mode). It acts row by row and keeps no state.
        window: the frames that the decoder reads, at most `problem.window`. Above 1 it is called as
            `decoder(observations, inputs)` on `(N, window, n_obs)` and `(N, window - 1, n_inputs)`, oldest
            first, and gives the features of each row's newest frame.
        state_matrix: `(n_features, n_features)`. Give both matrices, or neither and the harness fits them.
        action_matrix: `(n_features, n_inputs)`.
        bias: `(n_features,)`; zero by default.
        transition: `transition(features, inputs) -> next features`, batched, in place of the matrices: a
            callable on arrays, or a torch module. The harness reads its graph off what it returns.
        adapt: `adapt(features, inputs, next_features)`, which returns a transition or a `Dynamics` for a
            changed world, given a few of its steps. Only the transfer track calls it, many times over.
        policy: `policy(observations, masks) -> actions`, batched. Its return is shown, and not ranked.
        refit: whether the matrices are only for the caller's own use. The harness then sets them aside, and
            scores the model as one without matrices.

    Raises:
        InvalidModel: for an array that is not finite or has the wrong shape, or only one of the matrices,
            matrices beside a transition, or a window that its decoder cannot read.
    """

    # Models that 0.1.0 saved have neither of these.
    window = 1
    adapt: Callable[[Array, Array, Array], Any] | None = None

    def __init__(
        self,
        decoder: ArrayLike | Callable[..., Any],
        *,
        window: int = 1,
        state_matrix: ArrayLike | None = None,
        action_matrix: ArrayLike | None = None,
        bias: ArrayLike | None = None,
        transition: Callable[[Any, Any], Any] | None = None,
        adapt: Callable[[Array, Array, Array], Any] | None = None,
        policy: Policy | None = None,
        refit: bool = False,
    ) -> None:
        self.decoder: Array | Callable[..., Any] = (
            decoder if callable(decoder) else finite_array("The decoder", decoder, 2, InvalidModel)
        )
        try:
            self.window = check_count("window", window, 1)
        except ValueError as error:
            raise InvalidModel(str(error)) from None
        if window > 1 and not _takes(decoder, 2):
            raise InvalidModel(
                "With a window above 1, the decoder must be a function: decoder(observations, inputs)."
            )
        if policy is not None and not callable(policy):
            raise InvalidModel("The policy must be a function: policy(observations, masks) -> actions.")
        if adapt is not None and not _takes(adapt, 3):
            raise InvalidModel("adapt must be a function: adapt(features, inputs, next_features).")
        self.adapt = adapt
        self.policy = policy
        self.refit = refit
        if transition is not None and not _takes(transition, 2):
            raise InvalidModel("The transition must be a function: transition(features, inputs) -> features.")
        if transition is not None and state_matrix is not None:
            raise InvalidModel("Give a transition or the matrices, not both.")
        self.transition = transition
        if (state_matrix is None) != (action_matrix is None) or (state_matrix is None and bias is not None):
            raise InvalidModel("Give both state_matrix and action_matrix, or neither and no bias.")
        self.state_matrix = self.action_matrix = self.bias = None
        if state_matrix is not None:
            self.state_matrix, self.action_matrix, self.bias = _dynamics(state_matrix, action_matrix, bias)

    @property
    def dynamics(self) -> Dynamics | None:
        """The matrices and the bias together, or None if the model has none."""
        if self.state_matrix is None:
            return None
        return _dynamics(self.state_matrix, self.action_matrix, self.bias)

    @property
    def claimed_dynamics(self) -> Dynamics | None:
        """The dynamics to score as they are, or None if the harness is to fit them."""
        return None if self.refit else self.dynamics

    def decode(self, observations: ArrayLike, inputs: ArrayLike | None = None) -> Any:
        """Return `(N, n_features)` float64 features: an array, or a CSR matrix if the decoder's are sparse.

        Args:
            observations: `(N, n_obs)`, or an environment's `uint8` images. A single observation gives a
                single row of features. With `inputs`, each is a window of at least `window` frames.
            inputs: `(N, n_frames - 1, n_inputs)`, those between the frames. A `window` above 1 needs them.

        Raises:
            InvalidModel: if the windows do not fit, or the decoder's output is misshapen or not finite.
        """
        observations = _array(observations)
        if inputs is not None and _array(inputs).ndim == 2:
            return self.decode(observations[None], _array(inputs)[None])[0]
        arguments = []
        if inputs is not None or self.window > 1:
            observations, *arguments = _newest(observations, inputs, self.window)
        are_frames = observations.dtype == np.uint8 and observations.ndim > 2
        if observations.ndim == 1 or (are_frames and is_image(observations.shape)):
            return self.decode(observations[None])[0]
        if are_frames:
            observations = as_rows(observations)
        if callable(self.decoder):
            features = _call("decoder", self.decoder, observations, *arguments)
        elif self.decoder.shape[1] == observations.shape[1]:
            features = observations @ self.decoder.T
        else:
            raise InvalidModel(
                f"The decoder has shape {self.decoder.shape}, but n_obs is {observations.shape[1]}. "
                f"Use (n_features, {observations.shape[1]}): one row for each feature."
            )
        sparse = sys.modules.get("scipy.sparse")
        if sparse is not None and sparse.issparse(features):
            features = sparse.csr_array(features)
            features.data = finite_array("The decoder's output", features.data, 1, InvalidModel)
        else:
            features = finite_array("The decoder's output", features, 2, InvalidModel)
        if features.shape[0] != len(observations) or not features.shape[-1]:
            raise InvalidModel(
                f"The decoder turned {len(observations)} observation(s) into an array of shape "
                f"{features.shape}. Return a row for each, with at least one feature."
            )
        return features

    def predict(self, features: ArrayLike, inputs: ArrayLike) -> Array:
        """Return the next features by the transition or the matrices, in the shape of `features`.

        Args:
            features: `(N, n_features)`, or a single row.
            inputs: `(N, n_inputs)`, or a single row.

        Raises:
            InvalidModel: if the model has neither, or they do not fit these features and inputs.
        """
        features = _array(features)
        inputs = _array(inputs)
        if features.ndim == 1:
            return self.predict(features[None], inputs.reshape(1, -1))[0]
        if self.transition is not None:
            output = _call("transition", self.transition, features, inputs)
            predicted = real_array("The transition's output", output, 2, InvalidModel)
            if predicted.shape != features.shape:
                raise InvalidModel(
                    f"The transition turned features of shape {features.shape} into {predicted.shape}. "
                    "Return the next value of each feature."
                )
            return predicted
        if (dynamics := self.dynamics) is None:
            raise InvalidModel("The model has no transition and no matrices, so it predicts nothing.")
        check_shape(dynamics, features.shape[1], inputs.shape[1])
        return dynamics.predict(features, inputs)


def checked_model(returned: Any) -> Model:
    """Return what a learner returned, if it is a `Model`."""
    if not isinstance(returned, Model):
        raise InvalidModel(
            f"Expected a sparse_harness.Model, but got {type(returned).__name__}. Return Model(decoder)."
        )
    return returned


def adapted_model(model: Model, features: Array, inputs: Array, next_features: Array) -> Model:
    """Return the model's decoder with the dynamics that its `adapt` gives for these steps.

    Raises:
        InvalidModel: unless that is a transition or a `Dynamics`.
    """
    assert model.adapt is not None
    returned = model.adapt(features.copy(), inputs.copy(), next_features.copy())
    if isinstance(returned, Dynamics):
        return Model(model.decoder, window=model.window, **returned._asdict())
    if not callable(returned):
        raise InvalidModel(
            f"adapt returned a {type(returned).__name__}. Return a function, transition(features, inputs), "
            "or a sparse_harness.Dynamics."
        )
    return Model(model.decoder, window=model.window, transition=returned)


def check_window(model: Model, most: int) -> None:
    """Raise `InvalidModel` if the model reads more than the `most` frames that its task allows."""
    if model.window > most:
        raise InvalidModel(
            f"The model has window={model.window}, but this task allows {most}. Use at most problem.window."
        )


def check_shape(dynamics: Dynamics, n_features: int, n_inputs: int) -> None:
    """Raise `InvalidModel` unless the matrices are for this many features and inputs."""
    if dynamics.action_matrix.shape != (n_features, n_inputs):
        raise InvalidModel(
            f"action_matrix has shape {dynamics.action_matrix.shape}, but the decoder gives {n_features} "
            f"features and n_inputs is {n_inputs}. Use ({n_features}, {n_inputs})."
        )


def _array(values: Any) -> Any:
    """Turn lists, a tensor or a data frame into an array. Arrays, sparse ones too, stay as they are."""
    sparse = sys.modules.get("scipy.sparse")
    return values if sparse is not None and sparse.issparse(values) else as_array(as_numpy(values))


def _newest(observations: Any, inputs: Any, window: int) -> list[Any]:
    """Return what a decoder with this `window` is called on, given windows that may be longer."""
    inputs = None if inputs is None else _array(inputs)
    n_frames = observations.shape[1] if observations.ndim in (3, 5) else 0
    if inputs is None or inputs.shape[:-1] != (len(observations), n_frames - 1) or n_frames < window:
        raise InvalidModel(
            f"This model reads observations of shape (N, {window}, n_obs) and inputs of shape "
            f"(N, {window - 1}, n_inputs), but got {observations.shape} and "
            f"{getattr(inputs, 'shape', None)}. Transitions.windows({window}) gives both."
        )
    frames = as_rows(observations[:, -window:].reshape(-1, *observations.shape[2:]))
    if window == 1:
        return [frames]
    return [frames.reshape(len(inputs), window, frames.shape[1]), inputs[:, 1 - window :]]


def _takes(function: Any, n_arguments: int) -> bool:
    """Whether it can be called with that many arguments, as far as its signature shows."""
    try:
        inspect.signature(function).bind(*[None] * n_arguments)
    except TypeError:
        return False
    except ValueError:  # Compiled functions may have no signature.
        pass
    return True


def _dynamics(state_matrix: Any, action_matrix: Any, bias: Any) -> Dynamics:
    m_s = finite_array("state_matrix", state_matrix, 2, InvalidModel)
    m_a = finite_array("action_matrix", action_matrix, 2, InvalidModel)
    b = np.zeros(len(m_s)) if bias is None else finite_array("bias", bias, 1, InvalidModel)
    if not len(m_s) == m_s.shape[1] == len(m_a) == len(b):
        raise InvalidModel(
            f"state_matrix has shape {m_s.shape}, action_matrix {m_a.shape} and bias {b.shape}. "
            "Use (n_features, n_features), (n_features, n_inputs) and (n_features,)."
        )
    return Dynamics(m_s, m_a, b)


def _call(role: str, function: Any, *arguments: Array) -> Any:
    """Call the decoder or the transition on copies, and refuse what only a probabilistic one returns."""
    output = _run(function, [np.array(argument) for argument in arguments])
    is_pair = isinstance(output, tuple | list) and any(getattr(part, "ndim", 0) > 1 for part in output)
    if is_pair or isinstance(output, Mapping) or hasattr(output, "log_prob"):
        raise InvalidModel(
            f"The {role} returned a {type(output).__name__}, but must return one array of features. If it "
            "describes a distribution, as (mu, logvar) does, return the posterior mean alone."
        )
    return output


def _run(function: Any, arguments: list[Array]) -> Any:
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(function, torch.nn.Module):
        return function(*arguments)
    modes = [(module, module.training) for module in function.modules()]
    try:
        with torch.no_grad():
            function.eval()  # It returns what `train` does, and a module's own `train` may return nothing.
            return function(*(torch.as_tensor(each, dtype=torch.float32) for each in arguments))
    finally:
        function.train(modes[0][1])  # Its own `train` may do more than set the flags.
        for module, training in modes:
            module.training = training
