"""Run many independent tasks on this machine or a Dask cluster, keeping each result on disk."""

import hashlib
import json
import multiprocessing
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hil.errors import InputError
from hil.files.output import new_file

Task = Mapping[str, Any]
Result = dict[str, np.ndarray]
Work = Callable[..., Mapping[str, Any]]


@contextmanager
def open_executor(address: str | None = None, workers: int | None = None) -> Iterator[Executor]:
    """The Dask scheduler at `address`, or else `workers` local processes (default: one a core)."""
    if address is not None:
        with _connect(address) as client:
            yield client.get_executor(pure=False)
    elif workers == 1:
        with ThreadPoolExecutor(1) as thread:
            yield thread
    else:
        # Forking a process whose libraries have started threads can hang.
        with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as processes:
            yield processes


def resumable_map(
    work: Work, tasks: Sequence[Task], folder: Path, executor: Executor
) -> list[Result]:
    """`work(**task)` for each task, in order. Results already in `folder` are not computed again.

    `work` is a module-level function that returns arrays, numbers and strings by name. A task is
    plain JSON, and names its result, so it must hold everything that the result depends on. Only
    the calling machine writes to `folder`.
    """
    paths = [folder / f"{_name(work, task)}.npz" for task in tasks]
    missing = {path: task for path, task in zip(paths, tasks, strict=True) if not path.exists()}
    running = {executor.submit(_run, work, task): path for path, task in missing.items()}
    try:
        for future in as_completed(running):
            _write(running.pop(future), future.result())
    finally:
        # After a failure or an interrupt, drop what is queued but keep what has finished.
        for future, path in running.items():
            if not future.cancel() and future.done() and future.exception() is None:
                _write(path, future.result())
    return [_read(path) for path in paths]


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("A cluster needs Dask: pip install 'ris-hil[cluster]'.") from None
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler at {address}: {error}. Give the address that it printed."
        ) from None


def _name(work: Work, task: Task) -> str:
    text = json.dumps([work.__module__, work.__qualname__, task], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _run(work: Work, task: Task) -> dict[str, Any]:
    # One thread a task: the cores are already shared out, and sums keep one order everywhere.
    with threadpool_limits(1):
        result = {key: np.asarray(value) for key, value in work(**task).items()}
    for key, value in result.items():
        if value.dtype.hasobject:
            raise TypeError(f"{work.__qualname__} returned {key!r}, which is not a plain array.")
    return result


def _write(path: Path, result: dict[str, Any]) -> None:
    with new_file(path, overwrite=True) as scratch:
        np.savez_compressed(scratch, **result)


def _read(path: Path) -> Result:
    with np.load(path) as stored:
        return dict(stored)
