"""Whether rows are held in memory or streamed, and where their parts are read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from hoerl.core.grammar import resolve
from hoerl.design.streaming.partitions import LocalPartitions, Partitions
from hoerl.io.dataset import Dataset
from hoerl.io.parquet import ParquetSource
from hoerl.io.parts import Spread
from hoerl.io.source import Source
from hoerl.losses import Loss
from hoerl.spaces.choice import resolve_kernel

LARGEST_HELD = 2**29  # bytes of numbers
_COPIES = 3  # of the data, which reading and fitting in memory may hold at once
_WIDE = 1500  # features, beyond which the folds' Gram matrices outweigh a part


def candidate(source: Source, scheduler: str | None) -> ParquetSource | None:
    """Return the source if it might be streamed."""
    if not isinstance(source, ParquetSource):
        if scheduler is not None:
            raise ValueError(f"--scheduler needs Parquet files, and {source.label} is text.")
        return None
    is_large = 8 * source.rows * len(source.names) > LARGEST_HELD
    return source if is_large or scheduler is not None else None


def should_stream(
    model: Any, source: ParquetSource, preview: Dataset, scheduler: str | None
) -> bool:
    """Stream what needs few passes, or cannot be held. Refuse what can be neither."""
    loss: Any = (
        resolve(getattr(model, "loss", "squared"), Loss) if "target" in preview.roles else None
    )
    kernel = resolve_kernel(getattr(model, "kernel", None))
    obstacle = model._reading(loss, kernel).why_not_streamed()
    if scheduler is not None:
        if obstacle:
            raise ValueError(f"This model cannot be fitted on a cluster: {obstacle}.")
        return True
    size, memory = 8 * source.rows * len(preview.known), source.memory()
    if _COPIES * size > memory:
        if obstacle:
            raise ValueError(
                f"{source.label} would need about {_COPIES * size / 2**30:,.1f} GiB of memory, of "
                f"{memory / 2**30:,.1f}, and this model cannot be streamed: {obstacle}."
            )
        return True
    columns = preview.table.columns
    is_wide = columns.count + sum(map(len, columns.levels.values())) > _WIDE
    iterates = loss is not None and loss.kind == "smooth"
    return size > LARGEST_HELD and not (obstacle or is_wide or iterates)


@contextmanager
def workers(scheduler: str | None) -> Iterator[Spread]:
    """Yield the means to run recipes: in threads, or on the cluster at an address."""
    if scheduler is None:
        yield LocalPartitions
        return
    try:
        from dask import delayed
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask: pip install 'dask[distributed]'") from None
    from hoerl.design.streaming.on_dask import DaskPartitions

    def spread(example: Any, *recipes: Sequence[Any]) -> Partitions:
        tasks = ([delayed(one, traverse=False)() for one in some] for some in recipes)
        return DaskPartitions(example, *tasks)

    with Client(scheduler) as client:
        if not client.nthreads():
            raise ValueError(f"{scheduler} has no workers. Start some: dask worker {scheduler}")
        yield spread
