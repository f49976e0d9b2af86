"""The Gaussian process dynamical model."""

from typing import Any, Self

import numpy as np
from sklearn.callback import with_callbacks
from sklearn.utils.validation import check_is_fitted

from mercer.arrays import Array
from mercer.engine.resources import reserve
from mercer.estimators import labels, validation
from mercer.estimators.latent import ProcessModel
from mercer.estimators.reporting import Reporter, warn_if_short
from mercer.inference.latent import continuation, dynamics
from mercer.inference.latent.decoder import Decoder
from mercer.inference.latent.embedding import Embedding
from mercer.inference.latent.evidence import Outputs, evidence
from mercer.inference.latent.units import Units
from mercer.kernels import RBF, Kernel


class GPDM(ProcessModel):
    """A GPLVM of sequences, whose latent state moves by a second Gaussian process.

    It suits motion that recurs, in frames that are evenly spaced. It does not follow a trend.

    Parameters
    ----------
    n_components : int, default=3
    kernel : Kernel or str, default=None
        Of the map from latents to frames. RBF by default. The dynamics have RBF() + Linear().
    method : {"auto", "exact", "sparse"}, default="auto"
        `auto` is exact up to 250 frames.
    tol : float, default=0.005
        Learning ends when twenty steps gain less than this log density for each cell.
    n_inducing, max_iter, memory, n_jobs, random_state, verbose
        As in `GPLVM`.

    Attributes
    ----------
    embedding_ : the training frames' latents, (n, n_components), of root mean square 1.
    kernel_, noise_, method_, n_iter_ : as in `GPLVM`.
    dynamics_ : the process that moves the latents, with its `kernel` and `noise`.

    Examples
    --------
    >>> t = np.arange(140) / 4
    >>> X = np.c_[np.sin(t), np.cos(t) ** 3, np.sin(2 * t)]
    >>> ahead = GPDM().fit(X[:120]).generate(20)
    >>> bool(np.abs(ahead - X[120:]).max() < 0.1)
    True
    """

    _most_inducing = 200  # paths fill little of the latent space

    def __init__(
        self,
        n_components: int = 3,
        *,
        kernel: Kernel | str | None = None,
        method: str = "auto",
        n_inducing: int | None = None,
        tol: float = 0.005,
        max_iter: int = 1000,
        memory: float | str | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: bool = False,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.method = method
        self.n_inducing = n_inducing
        self.tol = tol
        self.max_iter = max_iter
        self.memory = memory
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @with_callbacks
    def fit(self, X: Any, y: Any = None, sequence: Any = None) -> Self:
        """Learn from frames in order, (n, d), or from a list of such sequences.

        Several sequences in one table are told apart by `sequence`, a name for each row.
        """
        if isinstance(X, list | tuple) and len(X) and np.ndim(X[0]) == 2:
            if sequence is not None:
                raise ValueError("give a list of sequences or `sequence`, not both")
            X, sequence = _stacked(X), np.repeat(np.arange(len(X)), [len(each) for each in X])
        Y, count = self._begin(X)
        owner = np.zeros(len(Y)) if sequence is None else _owners(sequence, len(Y))
        order = np.argsort(owner, kind="stable")
        follows = np.diff(owner[order], prepend=-1) == 0
        if not follows.any():
            raise ValueError("no sequence has a second frame")
        method = validation.check_choice(self.method, "method", ("auto", "exact", "sparse"))
        kernel, units = validation.check_kernel(self.kernel, RBF()), Units.of(Y, True)
        with reserve(self.memory, self.n_jobs) as resources:
            effort = self._effort(method, len(Y), resources, report := Reporter(self, X, None))
            needed = 8 * len(Y) * (effort.inducing + 12 * Y.shape[1] + 100 * count)
            resources.require(needed, f"a model of {len(Y):,} frames", "take fewer frames")
            standard = units.apply(Y[order])
            frames = dynamics.Frames(Outputs.of(standard), follows)
            system, self.n_iter_, gain = dynamics.fit(kernel, frames, standard, count, effort)
            observing, moving, _, gains = system
            units.spread[units.spread > 0] /= gains
            self.dynamics_ = Decoder.of(
                moving, evidence(moving, frames.successors(observing.X), resources)
            )
            self.model_ = Embedding.of(units, observing, frames.scaled(gains), resources)
        self.embedding_ = observing.X[np.argsort(order)]
        self.method_ = "exact" if effort.exact else "sparse"
        warn_if_short("gain", gain, effort.tol, stacklevel=3)
        report.finish()
        return self

    def generate(
        self,
        n_frames: int,
        after: Any = None,
        n_samples: int | None = None,
        latent: bool = False,
        random_state: Any = None,
    ) -> Array:
        """The frames that follow those in `after`, or else the last training frame.

        Returns the mean continuation, (n_frames, d), or draws, (n_samples, n_frames, d). With
        `latent`, draws leave out the noise of each frame.
        """
        check_is_fitted(self)
        steps, model = validation.check_count(n_frames, "n_frames"), self.model_
        count = 1 if n_samples is None else validation.check_count(n_samples, "n_samples")
        rng = np.random.default_rng(validation.check_seed(random_state))
        with reserve(self.memory, self.n_jobs) as resources:
            needed = 8 * count * (4 * steps * self.n_features_in_ + 8 * len(model.decoder.support))
            resources.require(needed, "this continuation", "ask for fewer frames")
            start = self.embedding_[-1:]
            if after is not None:
                given = model.units.apply(self._rows(after))
                start = continuation.last_state(model.decoder, model.anchors, given)
            points = continuation.roll_out(
                model.decoder,
                self.dynamics_,
                model.process.X,
                start.repeat(count, axis=0),
                steps,
                rng if n_samples else None,
            ).reshape(count * steps, -1)
        if n_samples is None:
            return self.inverse_transform(points)
        mean, std = self.inverse_transform(points, return_std=True)
        return (mean + (not latent) * std * rng.normal(size=std.shape)).reshape(count, steps, -1)


def _stacked(sequences: Any) -> Any:
    if (
        len({(np.shape(each)[1:], frozenset(getattr(each, "columns", ()))) for each in sequences})
        > 1
    ):
        raise ValueError("the sequences do not all have the same columns")
    if hasattr(sequences[0], "columns"):
        import pandas as pd

        return pd.concat(
            [pd.DataFrame(np.asarray(each), columns=each.columns) for each in sequences]
        )
    return np.concatenate(sequences)


def _owners(sequence: Any, rows: int) -> Array:
    if np.shape(sequence) != (rows,):
        raise ValueError(
            f"sequence needs a name for each of {rows} rows, not shape {np.shape(sequence)}"
        )
    return labels.check_labels(sequence, rows)[1]
