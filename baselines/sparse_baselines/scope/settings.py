"""The settings that SCoPE's three learners share."""

from dataclasses import dataclass
from typing import Literal

from sparse_baselines.scope.codes import Penalty
from sparse_envs import check_choice, check_count, check_flag, check_number


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What is fitted, and for how long.

    Attributes:
        loss: the supervised loss: return error, Bellman error, or none, which is unsupervised sparse coding.
        reconstruct: whether codes must rebuild their inputs. Without that, only the supervised loss is left.
        power: the paper's p, the power of each code's l1 norm.
        non_negative: hold every code at or above zero.
        beta: the weight on the dictionary's and the value weights' squared norms, or "cv" to choose it by
            five-fold cross-validation.
        beta_codes: the weight on the codes' norm.
        n_atoms: the size of the dictionary.
        n_rounds: rounds of alternating minimisation, at most.
        n_lasso_steps: accelerated proximal steps that code a new state, in the readings without an encoder.
        n_centres, width: of the radial basis features. The width is 1 by default for `scope`.

    Raises:
        ValueError: if a setting is out of range, or they leave nothing to fit.
    """

    loss: Literal["return", "bellman", "none"] = "return"
    reconstruct: bool = True
    power: int = 1
    non_negative: bool = False
    beta: float | Literal["cv"] = 1e-5
    beta_codes: float = 0.1
    n_atoms: int = 100
    n_rounds: int = 10
    n_lasso_steps: int = 60
    n_centres: int = 200
    width: float = 0.7

    def __post_init__(self) -> None:
        check_choice("loss", self.loss, ("return", "bellman", "none"))
        if self.loss == "none" and not self.reconstruct:
            raise ValueError("loss='none' with reconstruct=False leaves nothing to fit. Change one of them.")
        if isinstance(self.beta, str) and self.beta != "cv":
            raise ValueError(f"beta={self.beta!r} is unknown. Use a number above 0, or 'cv'.")
        check_flag("reconstruct", self.reconstruct)
        check_flag("non_negative", self.non_negative)
        check_number("beta_codes", self.beta_codes, 1e-9, 10**9)
        check_count("n_atoms", self.n_atoms, 1, 1_000)
        check_count("n_rounds", self.n_rounds, 1, 100_000)
        check_count("n_lasso_steps", self.n_lasso_steps, 1, 100_000)

    @property
    def penalty(self) -> Penalty:
        """The penalty on the codes."""
        return Penalty(self.beta_codes, self.power, self.non_negative)
