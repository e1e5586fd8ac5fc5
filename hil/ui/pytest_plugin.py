"""Fixtures for users' own tests. Pytest loads this in every project, so it imports little."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hil.bench.bench import Bench
    from hil.campaign.session import Session
    from hil.sim.simulation import Simulation

_DEFAULT_BENCH = Path(__file__).with_name("templates") / "bench.toml"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--hil-bench", metavar="FILE", help="run `bench` tests on this bench file")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "hil_bench(file, **keys): this test's bench, as a file beside the test or as a dict, and "
        "keys that replace those of its [simulation] table, such as seed=3",
    )


def _marked(request: pytest.FixtureRequest) -> tuple[Any, list[dict[str, Any]]]:
    """The bench, and each mark's keys. A test's own mark comes after its module's and class's."""
    bench, changes = None, []
    for mark in reversed(list(request.node.iter_markers("hil_bench"))):
        if len(mark.args) + ("file" in mark.kwargs) > 1:
            pytest.fail("hil_bench takes one bench. Give other things by name, as in seed=3.")
        keys = dict(zip(["file"], mark.args, strict=False)) | dict(mark.kwargs)
        bench = keys.pop("file", bench)
        changes += [keys] if keys else []
    return bench, changes


@pytest.fixture
def bench(request: pytest.FixtureRequest) -> Iterator["Bench"]:
    """An open bench: the test's `hil_bench` mark, else --hil-bench, else a simulated one."""
    from hil.bench.bench import Bench
    from hil.bench.file import BenchFile

    marked, changes = _marked(request)
    if marked is None:
        given = request.config.getoption("--hil-bench")
        path = request.config.invocation_params.dir / given if given else _DEFAULT_BENCH
        file = BenchFile.load(path)
    else:
        file = BenchFile.load(marked if isinstance(marked, dict) else request.path.parent / marked)
    for keys in changes:
        if file.tables.simulation is None:
            leave = pytest.skip if marked is None else pytest.fail
            leave(f"hil_bench sets {', '.join(keys)}, and {file.place} has no [simulation] table.")
        file = file.simulated_with(keys)
    with Bench(file) as opened:
        yield opened


@pytest.fixture
def hil_session(bench: "Bench", tmp_path: Path) -> Iterator["Session"]:
    """Measures on `bench`, into `tmp_path / "run.h5"`."""
    from hil.campaign.recording import record

    with record(bench, tmp_path / "run.h5") as session:
        yield session


@pytest.fixture
def hil_simulation(bench: "Bench") -> Iterator["Simulation"]:
    """The world behind `bench`, for its truth and its faults. Skips the test on real hardware."""
    from hil.sim.simulation import Simulation

    if not isinstance(bench.stand_in, Simulation):
        pytest.skip("needs a simulated bench")
    yield bench.stand_in
    if pending := bench.stand_in.faults.pending:
        pytest.fail(f"these faults never struck, so nothing was tested against them: {pending}")


@pytest.fixture
def hil_wire_replay(request: pytest.FixtureRequest) -> Callable[..., "Bench"]:
    """`hil_wire_replay(bundle)` or `(log, bench)`: an unopened bench that the log answers.

    Paths are relative to the test's own file.
    """
    from hil.sim.wire_replay import replayed_bench

    def replay(log: str | Path, bench: Any = None) -> "Bench":
        folder = request.path.parent
        return replayed_bench(
            folder / log, bench if isinstance(bench, dict | None) else folder / bench
        )

    return replay
