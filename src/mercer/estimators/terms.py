"""Free text, and categories of many levels, as a few numbers: linear scores of their terms."""

import re
from collections import Counter
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mercer.arrays import Array, squared_norms
from mercer.linalg.conjugate_gradients import conjugate_gradients

# A word or a number, or any other sign. Scripts with no spaces are taken a character at a time.
WORD = re.compile(r"[^\W\u0e00-\u0eff\u3040-\u9fff]+|\S")
DIGIT = re.compile(r"\d")
MOST_TERMS, MOST_SCORES, TOPICS, FOLDS = 100_000, 16, 8, 5
PENALTIES = (0.3, 1.5, 8.0)


class Terms(NamedTuple):
    known: tuple[str, ...]
    idf: Array | None  # None if a cell is one term
    weights: Array  # (terms, scores)

    def matrix(self, cells: Array) -> sparse.csr_array:
        """A row of length 1 for each cell, or of zeros if none of its terms is known."""
        codes, texts = pd.factorize(cells)
        found = [[text] if self.idf is None else words(text) for text in texts]
        columns = pd.Index(self.known, dtype=object).get_indexer(list(chain(*found)))
        rows = np.repeat(np.arange(len(found)), list(map(len, found)))[columns >= 0]
        shape = len(found), len(self.known)
        M = sparse.csr_array((np.ones(len(rows)), (rows, columns[columns >= 0])), shape=shape)
        if self.idf is not None:
            M.data = (1 + np.log(M.data)) * self.idf[M.indices]
            M.data /= np.repeat(np.sqrt(squared_norms(M)), np.diff(M.indptr))
        return M[codes]

    def scores(self, cells: Array) -> Array:
        return self.matrix(cells) @ self.weights


def words(text: str) -> list[str]:
    """Numbers count by their shape."""
    return WORD.findall(DIGIT.sub("0", text))


def is_prose(counts: pd.Series) -> bool:
    """Whether the different cells have several words, which recur."""
    texts = counts.index[:: len(counts) // 2000 + 1]
    found = [[word for word in words(text) if word.isalpha()] for text in texts]
    usage = Counter(chain(*map(set, found)))
    shared = sum(count for count in usage.values() if 1 < count < 0.9 * len(found))
    spaced = np.mean([" " in text or not text.isascii() for text in texts])
    return bool(spaced > 0.5 and usage.total() > 1.5 * len(found) and shared > 0.3 * usage.total())


def goals(y: Any, few: int) -> Array:
    """What scores are to predict: centred columns of numbers, or of classes. A gap is 0."""
    table = pd.DataFrame(np.asarray(y).reshape(len(np.asarray(y)), -1)).infer_objects()
    if table.shape[1] == 1 and (table[0].dtype.kind not in "fiu" or table[0].nunique() <= few):
        counts, column = table[0].value_counts(), table[0]
        classes = counts.index[: 1 if len(counts) == 2 else MOST_SCORES]
        table = pd.DataFrame(
            {i: (column == name).where(column.notna()) for i, name in enumerate(classes)}
        )
    table = table.astype(float)
    return ((table - table.mean()) / table.std()).fillna(0).to_numpy()[:, :MOST_SCORES]


def fit(cells: Array, prose: bool, Y: Array | None) -> tuple[Terms, Array] | None:
    """The terms, and the cells' scores; or None if they say nothing of Y.

    Each cell is scored by weights that did not see its row, or a model would trust the scores
    too much. With no Y the scores are the leading topics.
    """
    usage = Counter(
        chain.from_iterable(dict.fromkeys(words(cell)) for cell in cells) if prose else cells
    )
    common = sorted(
        (item for item in usage.items() if item[1] > prose), key=lambda x: (-x[1], x[0])
    )
    if len(common := common[:MOST_TERMS]) < 2:
        return None
    known, counts = zip(*common, strict=True)
    terms = Terms(known, 1 + np.log(len(cells) / np.array(counts)) if prose else None, np.empty(0))
    M = terms.matrix(cells)
    if Y is None:
        from sklearn.utils.extmath import randomized_svd

        weights = randomized_svd(M, min(TOPICS, *M.shape), random_state=0)[2].T
        return terms._replace(weights=weights), M @ weights
    fold, trials = np.random.default_rng(0).permutation(len(Y)) % FOLDS, {}
    for penalty in PENALTIES:
        trials[penalty] = scores = np.empty(Y.shape)
        for held in (fold == index for index in range(FOLDS)):
            scores[held] = M[held] @ _ridge(M[~held], Y[~held], penalty)
    penalty = min(trials, key=lambda penalty: np.sum((trials[penalty] - Y) ** 2))
    agreement = np.sum(trials[penalty] * Y, axis=1)
    if not agreement.sum() > 2 * np.sqrt(np.sum(agreement**2)):
        return None
    return terms._replace(weights=_ridge(M, Y, penalty)), trials[penalty]


def _ridge(M: sparse.csr_array, Y: Array, penalty: float) -> Array:
    diagonal, B = (M * M).sum(axis=0)[:, None] + penalty, M.T @ Y
    goal = 1e-6 * np.sqrt(np.mean(B**2, axis=0))
    return conjugate_gradients(
        lambda W: M.T @ (M @ W) + penalty * W, lambda R: R / diagonal, B, goal
    ).x
