import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=int(os.environ.get("HIL_FUZZ_EXAMPLES", 50)),
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_state(tmp_path_factory):
    """Tests neither see nor disturb the locks and live runs of whoever runs them."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def require():
    """require(condition, reason) skips where something outside is absent; in CI it fails."""

    def check(present, reason):
        if not present:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)

    return check


@pytest.fixture(scope="session")
def data(require):
    folder = Path(os.environ.get("HIL_DATA", Path(__file__).parents[2] / "shared" / "data"))
    require(folder.is_dir(), f"no data folder at {folder}; set HIL_DATA")
    return folder
