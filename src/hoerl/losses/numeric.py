"""Calculus on a convex function of one variable that the user wrote."""

from collections.abc import Callable

import numpy as np

from hoerl.core.arrays import EPS, Array

Function = Callable[[Array], Array]

_PROBES = np.sinh(np.linspace(-4, 4, 1601))  # dense near 0, out to 27
_UNBOUNDED = 1e18


class UserFunction:
    """A function, with its derivatives where they are given and finite differences elsewhere."""

    def __init__(
        self, name: str, function: Function, slope: Function | None, curvature: Function | None
    ) -> None:
        if not all(map(callable, (function, slope or function, curvature or function))):
            raise ValueError(f"{name} and its derivatives must be Python functions of an array.")
        self.name, self.function = name, function
        self.given_slope, self.given_curvature = slope, curvature
        try:
            self.probes = _PROBES[np.isfinite(self(_PROBES))]
        except (TypeError, ValueError, IndexError) as error:
            raise ValueError(
                f"{name} must work on NumPy arrays, entry by entry, but it gave: {error}"
            ) from error
        if len(self.probes) < 3:
            raise ValueError(f"{name} is not finite on any interval near 0.")
        self._check_derivatives()

    def __call__(self, x: Array) -> Array:
        """Return the function, which is infinite outside its domain."""
        value = _call(self.function, x)
        return np.where(np.isnan(value), np.inf, value)

    def slope(self, x: Array) -> Array:
        """Return the first derivative."""
        return _call(self.given_slope, x) if self.given_slope else differentiate(self, x)[0]

    def curvature(self, x: Array) -> Array:
        """Return the second derivative."""
        if self.given_curvature:
            return _call(self.given_curvature, x)
        found = differentiate(self.slope, x)[0] if self.given_slope else differentiate(self, x)[1]
        return np.maximum(found, 0)

    def _check_derivatives(self) -> None:
        x = self.probes[np.abs(self.probes) < 5] + 1e-3
        pairs = (self.given_slope, self.given_curvature)
        for order, given, found in zip(("", "second "), pairs, differentiate(self, x), strict=True):
            if given and np.isclose(_call(given, x), found, rtol=1e-3, atol=1e-4).mean() < 0.9:
                raise ValueError(
                    f"The {order}derivative that was given is not that of {self.name}. "
                    "Correct it, or leave it out."
                )

    def require_convex(self) -> None:
        """Refuse a function that lies above one of its chords."""
        left, right = self.probes[:-2], self.probes[2:]
        chord = (self(left) + self(right)) / 2
        above = self((left + right) / 2) - chord > 1e-10 * (1 + np.abs(chord))
        if above.any():
            bends = self.probes[1:-1][above]
            raise ValueError(
                f"{self.name} is not convex: it bends downwards near "
                f"{bends[np.abs(bends).argmin()]:.2g}, so no fit could be certified."
            )

    def kinks(self) -> Array:
        """Return the places where the slope jumps, by halving towards the larger bend."""
        left, right = self.probes[1:-3], self.probes[3:-1]
        for _ in range(14):
            width = (right - left) / 4
            values = self(left + width * np.arange(5)[:, None])
            bends = np.diff(values, 2, axis=0)
            left = left + width * bends.argmax(axis=0)
            right = left + 2 * width
        slopes = np.abs(np.diff(values, axis=0)).max(axis=0)
        noise = 1e-7 * width + 100 * EPS * np.abs(values).max(axis=0)
        jumps = bends.max(axis=0) > 0.01 * slopes + 1e-4 * width + noise
        return np.unique((left + width)[jumps].round(4)) + 0.0

    def require_smooth(self, remedy: str) -> None:
        """Refuse a function whose slope jumps."""
        if len(kinks := self.kinks()):
            raise ValueError(f"{self.name} has a kink at {kinks[0]:g}. {remedy}")

    def minimize(self, tilt: Array) -> tuple[Array, Array]:
        """Return the place and value of the infimum of function(x) - tilt x, by pattern search."""
        x = np.full(tilt.shape, self.probes[len(self.probes) // 2])
        step, best = np.ones_like(x), self(x) - tilt * x
        for _ in range(400):
            trial = x + step
            value = self(trial) - tilt * trial
            better = (value < best - 4 * EPS * np.abs(tilt * trial)) & (np.abs(x) < _UNBOUNDED)
            x, best = np.where(better, trial, x), np.where(better, value, best)
            step *= np.where(better, 2.0, -0.5)
            if (np.abs(step) < 1e-9 * np.abs(x) + 1e-20).all():
                break
        # A function that is linear in its tails may overflow there, long before x does.
        stopped = ~np.isfinite(self(x + 1e-6 * x)) & (np.abs(x) > 300) & (np.abs(best) < 1e100)
        return x, np.where((np.abs(x) >= _UNBOUNDED) | stopped, -np.inf, best)


def _call(function: Function, x: Array) -> Array:
    with np.errstate(all="ignore"):
        return np.array(np.broadcast_to(function(x), np.shape(x)), dtype=float)


def differentiate(function: Function, x: Array) -> tuple[Array, Array]:
    """Return two derivatives by central differences, with shorter steps where those disagree."""
    flat = np.ravel(x)
    first, second = np.empty(len(flat)), np.empty(len(flat))
    left = np.arange(len(flat))
    for size in 1e-3 / 8.0 ** np.arange(10):
        at = flat[left]
        step = size * np.maximum(1, np.abs(at) / 8)
        far_down, down, here, up, far_up = function(at + step * np.arange(-2, 3)[:, None])
        with np.errstate(all="ignore"):
            near, far = (up - down) / 2, (far_up - far_down) / 4
            first[left] = (4 * near - far) / (3 * step)
            second[left] = (up - 2 * here + down) / step**2
            bend = np.abs(up - 2 * here + down)
            agree = np.abs(near - far) <= 3e-3 * bend + 100 * EPS * (np.abs(here) + step)
        left = left[~(agree & np.isfinite(far)) & np.isfinite(here)]
        if not len(left):
            break
    return first.reshape(np.shape(x)), second.reshape(np.shape(x))
