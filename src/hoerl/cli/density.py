"""``hoerl density``."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Annotated, Any

from hoerl.cli.options import Features, File, Lam, Output, Tuning, given, numbers, option

if TYPE_CHECKING:
    from hoerl.io.dataset import Dataset


@dataclass
class Density:
    """The options of ``DensityEstimator`` that other estimators lack."""

    columns: Annotated[
        list[str] | None,
        option("COLUMNS", "What the density is of. Default: those in the kernel, or else all."),
    ] = None
    kernel: Annotated[
        str | None,
        option(
            "KERNEL",
            "'periodic(hour, period=24)', additive, gaussian, ... "
            "Default: a spline for each column, with interactions.",
        ),
    ] = None
    domain: Annotated[
        list[str] | None,
        option(
            "[COLUMN=]LOW,HIGH",
            "The density is 0 outside it. Repeat it for each column; leave an end blank to keep "
            "it open. Default: no bounds.",
        ),
    ] = None
    lam: Lam = None
    warp: Annotated[
        bool | None,
        option(None, "Fit long tails on an asinh scale. Default: yes.", "--warp/--no-warp"),
    ] = None


def density(model: Density, tuning: Tuning, features: Features, output: Output, file: File) -> None:
    """Estimate the density of some columns. `hoerl predict` then evaluates it.

    \b
    hoerl density faithful.csv --columns eruptions,waiting --output faithful.hoerl
    hoerl density claims.csv --columns amount --domain 0,
    hoerl density calls.csv --kernel 'periodic(hour, period=24)'
    """
    import hoerl
    from hoerl.cli.training import train
    from hoerl.spaces.choice import resolve_kernel

    if model.columns and features.features:
        raise ValueError("Give --columns or --features, not both: they mean the same here.")
    kernel, chosen = resolve_kernel(model.kernel), model.columns or features.features
    options = given(kernel=model.kernel, lam=numbers(model.lam, "--lam"), warp=model.warp)
    domain = _domain(model.domain or [])

    def build(dataset: "Dataset") -> Any:
        names = dataset.table.columns.names
        if chosen and kernel is not None:
            used = {place for atom in kernel.atoms() for place in atom.positions(names)}
            for name in (name for place, name in enumerate(names) if place not in used):
                raise ValueError(f"The kernel does not use {name!r}. Add a term, or leave it out.")
        if isinstance(domain, list) and len(names) > 1:
            raise ValueError(
                f"Say which column each domain is for: `--domain {names[0]}=LOW,HIGH`."
            )
        return hoerl.DensityEstimator(**options, domain=domain)

    train(build, file, replace(features, features=chosen), None, tuning, output, kernel)


def _domain(texts: list[str]) -> Any:
    """Read "0,1" as the bounds of a lone column, and "age=0," as those of a named one."""
    from hoerl.spaces.density.domains import as_numbers

    bounds: dict[str, list[Any]] = {}
    for text in texts:
        name, _, pair = (part.strip() for part in text.rpartition("="))
        try:
            ends = (end.strip() for end in pair.strip("[]() ").split(","))
            low, high = (float(as_numbers(end)) if end else None for end in ends)
        except ValueError:
            raise ValueError(
                f"--domain takes bounds like 0,1 or age=0,120 or amount=0, but not {text!r}."
            ) from None
        if name in bounds or (not name and len(texts) > 1):
            raise ValueError("Give --domain once for each column, by name: `--domain age=0,120`.")
        bounds[name] = [low, high]
    return [bounds[""]] if "" in bounds else bounds or None
