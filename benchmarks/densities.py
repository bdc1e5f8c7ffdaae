"""Held-out likelihood of `DensityEstimator`, `gaussian_kde` and a cross-validated `KernelDensity`.

`python -m benchmarks.densities` rewrites the tables in docs/densities.md.
"""

import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from sklearn.utils.parallel import Parallel, delayed

import hoerl

PAGE = Path(__file__).parent.parent / "docs" / "densities.md"
SIZES, REPEATS, TEST_ROWS = (200, 1000), 3, 2000


@dataclass
class Mixture:
    """Normal components, each a (weight, mean, standard deviation)."""

    parts: list[tuple[float, Any, float]]

    def __post_init__(self) -> None:
        self.normals = [stats.multivariate_normal(mean, sd**2) for _, mean, sd in self.parts]
        self.weights = np.array([part[0] for part in self.parts])

    def rvs(self, size: int, random_state: np.random.Generator) -> np.ndarray:
        draws = np.array([normal.rvs(size, random_state) for normal in self.normals])
        return draws[random_state.choice(len(draws), size, p=self.weights), np.arange(size)]

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return np.log(self.weights @ [normal.pdf(x) for normal in self.normals])


@dataclass
class Chain:
    """A first column, and a second whose distribution depends on it."""

    first: Any
    second: Callable[[np.ndarray], Any]

    def rvs(self, size: int, random_state: np.random.Generator) -> np.ndarray:
        a = self.first.rvs(size, random_state=random_state)
        return np.column_stack([a, self.second(a).rvs(random_state=random_state)])

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        return self.first.logpdf(x[:, 0]) + self.second(x[:, 0]).logpdf(x[:, 1])


DENSITIES = {
    "Normal": stats.norm(),
    "Two close modes": Mixture([(0.5, -1, 2 / 3), (0.5, 1, 2 / 3)]),
    "Two separate modes": Mixture([(0.5, -1.5, 0.5), (0.5, 1.5, 0.5)]),
    "A wide and a narrow mode": Mixture([(0.75, 0, 1), (0.25, 1.5, 1 / 3)]),
    "A narrow peak on a wide one": Mixture([(2 / 3, 0, 1), (1 / 3, 0, 0.1)]),
    "Claw": Mixture([(0.5, 0, 1), *((0.1, k / 2 - 1, 0.1) for k in range(5))]),
    "Lognormal": stats.lognorm(1),
    "Gamma(2)": stats.gamma(2),
    "Skew normal(5)": stats.skewnorm(5),
    "Student t(3)": stats.t(3),
    "Cauchy": stats.cauchy(),
    "Pareto(1.5)": stats.pareto(1.5),
    "Uniform": stats.uniform(),
    "Exponential": stats.expon(),
    "Beta(2, 5)": stats.beta(2, 5),
    "Beta(0.5, 0.5)": stats.beta(0.5, 0.5),
    "2-d normal, correlation 0.8": stats.multivariate_normal(cov=[[1, 0.8], [0.8, 1]]),
    "2-d, three modes": Mixture([(0.4, [0, 0], 1), (0.3, [3, 3], 0.6), (0.3, [-2, 3], 0.5)]),
    "2-d banana": Chain(stats.norm(), lambda a: stats.norm(a**2 / 2, 0.5)),
    "2-d skewed and bounded": Chain(stats.expon(), lambda a: stats.beta(1 + a, 2)),
    "3-d normal, correlation 0.5": stats.multivariate_normal(cov=0.5 + 0.5 * np.eye(3)),
    "3-d, two modes": Mixture([(0.5, [0, 0, 0], 1), (0.5, [3, 2, -2], 0.6)]),
}


def by_hoerl(train: np.ndarray, test: np.ndarray) -> np.ndarray:
    return hoerl.DensityEstimator().fit(train).score_samples(test)


def by_scipy(train: np.ndarray, test: np.ndarray) -> np.ndarray:
    return stats.gaussian_kde(train.T).logpdf(test.T)


def by_scikit_learn(train: np.ndarray, test: np.ndarray) -> np.ndarray:
    """On standardized columns, since it has one bandwidth for all."""
    scale = train.std(axis=0)
    exact = KernelDensity(leaf_size=len(train))  # deep trees lose far points to rounding
    search = GridSearchCV(exact, {"bandwidth": np.geomspace(0.02, 1.5, 12)}, cv=5)
    return search.fit(train / scale).score_samples(test / scale) - np.log(scale).sum()


METHODS = {"hoerl": by_hoerl, "`gaussian_kde`": by_scipy, "`KernelDensity`": by_scikit_learn}


def shortfall(method: Callable[..., np.ndarray], truth: Any, size: int) -> float:
    """Return the mean, over samples, of the held-out log-likelihood lost against the truth."""
    losses = []
    for seed in range(REPEATS):
        rows = truth.rvs(size=size + TEST_ROWS, random_state=np.random.default_rng(seed))
        train, test = np.split(rows.reshape(len(rows), -1), [size])
        losses.append(truth.logpdf(rows[size:]).mean() - method(train, test).mean())
    return float(np.mean(losses))


def compare(name: str, size: int) -> list[float]:
    return [shortfall(method, DENSITIES[name], size) for method in METHODS.values()]


def table() -> str:
    """Return every result as Markdown, the best of each three in bold."""
    headings = [f"{method}, {size:,}" for size in SIZES for method in METHODS]
    lines = [f"| Density | {' | '.join(headings)} |", "|---|" + "--:|" * len(headings)]
    cases = itertools.product(DENSITIES, SIZES)
    results = iter(Parallel(n_jobs=-1, batch_size=1)(delayed(compare)(*case) for case in cases))
    wins = 0
    for name in DENSITIES:
        cells = []
        for losses in itertools.islice(results, len(SIZES)):
            wins += losses[0] == min(losses)
            texts = [f"{loss:.3f}" if loss < 100 else f"{loss:,.0f}" for loss in losses]
            texts[np.argmin(losses)] = f"**{texts[np.argmin(losses)]}**"
            cells += texts
        lines.append(f"| {name} | {' | '.join(cells)} |")
    return "\n".join(
        [*lines, "", f"hoerl is best in {wins} of {len(DENSITIES) * len(SIZES)} cases."]
    )


if __name__ == "__main__":
    page, results = PAGE.read_text(encoding="utf-8"), table()
    between = re.compile(r"(?<=<!-- results -->\n).*(?=\n<!-- end of results -->)", re.S)
    PAGE.write_text(between.sub(lambda _: results, page), encoding="utf-8")
