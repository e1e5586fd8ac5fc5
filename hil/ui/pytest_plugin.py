"""Fixtures for users' own tests. Pytest loads this in every project, so it imports little."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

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
        "markers", "hil_bench(file): this test's bench file, relative to the test's own file"
    )


@pytest.fixture
def bench(request: pytest.FixtureRequest) -> Iterator["Bench"]:
    """An open bench: the test's `hil_bench` mark, else --hil-bench, else a simulated one."""
    from hil.bench.bench import load_bench

    if mark := request.node.get_closest_marker("hil_bench"):
        path = request.path.parent / mark.args[0]
    else:
        given = request.config.getoption("--hil-bench")
        path = request.config.invocation_params.dir / given if given else _DEFAULT_BENCH
    with load_bench(path) as opened:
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
