"""The sum of the prior and all sites, kept whole or as one Gaussian for each variable."""

import numpy as np

from mercer.arrays import Array
from mercer.inference.propagation.sites import Site

Variables = Array | None  # None is all


class Joint:
    """Its marginals are exact for the sites."""

    def __init__(self, total: Site) -> None:
        self.total = total
        self._covariance: Array | None = None

    def marginal(self, variables: Variables) -> Site:
        if variables is None:
            return self.total
        if self._covariance is None:
            self._covariance = self.total.covariance()
        P = np.linalg.inv(self._covariance[np.ix_(variables, variables)])
        return Site(P, P @ (self._covariance[variables] @ self.total.h))

    def message(self, cavity: Site, site: Site) -> Site:
        return site

    def add(self, variables: Variables, change: Site, watched: bool) -> None:
        """If marginals are `watched` meanwhile, the covariance follows by Woodbury's identity."""
        S, self._covariance = self._covariance, None
        if variables is None:
            self.total = self.total + change
            return
        block = np.ix_(variables, variables)
        self.total.P[block] += change.P
        self.total.h[variables] += change.h
        self.total = Site(self.total.P, self.total.h)  # drops what was cached
        if watched and S is not None:
            inner = np.eye(len(variables)) + change.P @ S[block]
            S -= S[:, variables] @ np.linalg.solve(inner, change.P @ S[variables])
            self._covariance = S

    def moments(self) -> tuple[Array, Array]:
        return self.total.mean, np.einsum("...ij,...ij->...j", *[self.total.whitener] * 2)


class Local:
    """Memory and time are linear in the variables. Variances are exact on a tree."""

    def __init__(self, precision: Array, shift: Array) -> None:
        self.precision, self.shift = precision, shift

    def marginal(self, variables: Variables) -> Site:
        chosen = slice(None) if variables is None else variables
        return Site(np.diag(self.precision[chosen]), self.shift[chosen].copy())

    def message(self, cavity: Site, site: Site) -> Site:
        """Each variable's marginal under this factor, over its cavity."""
        mean, variance = Joint(cavity + site).moments()
        return Site(np.diag(1 / variance), mean / variance) - cavity

    def add(self, variables: Variables, change: Site, watched: bool) -> None:
        chosen = slice(None) if variables is None else variables
        self.precision[chosen] += change.P.diagonal()
        self.shift[chosen] += change.h

    def moments(self) -> tuple[Array, Array]:
        if not np.all(self.precision > 0):
            raise np.linalg.LinAlgError("the precision is not positive definite")
        return self.shift / self.precision, 1 / self.precision
