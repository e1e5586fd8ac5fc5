import json

import numpy as np
import pytest
from typer.testing import CliRunner

from hil.campaign.runner import run_campaign
from hil.campaign.store.runfile import open_run
from hil.errors import InputError
from hil.files.patterns import read_patterns
from hil.sensing.design.file import design_file
from hil.ui.cli import build

BENCH = """
[surface]
profile = "open-source-ris"
{port}
[receiver]
profile = "keysight-pna"
{resource}
start = "5.15 GHz"
stop = "5.875 GHz"
points = 21
power = "0 dBm"
[geometry]
tx = [-0.5, 0, 0.5]
rx = [0.6, 0, 0]
"""
ROOM = '[simulation]\nscene = { kind = "room", center = [0, 0, 1], size = 1 }\n'
CAMPAIGN = '[sense]\nroi_center = [0, 0, 1]\nroi_size = 1\ngrid = 10\nmodel = "none"\n'


@pytest.fixture
def files(tmp_path):
    campaign, bench = tmp_path / "sense.toml", tmp_path / "bench.toml"
    campaign.write_text(CAMPAIGN + 'patterns = "designed.csv"\ncable_delay = 0\n')
    bench.write_text(BENCH.format(port="", resource="") + ROOM)
    return campaign, bench, tmp_path / "designed.csv"


def design(campaign, bench, out, *options):
    arguments = ["sense", "design", campaign, "--bench", bench, "--out", out, "--json", *options]
    return CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)


def test_the_campaign_that_names_the_file_designs_it_and_then_finds_a_shape(files, tmp_path):
    campaign, bench, out = files
    summary = json.loads(design(*files, "--patterns", 96).stdout)
    assert summary["frequencies_hz"] == [5.15e9, 5.875e9]
    assert summary["design"] == "correlation"
    shape = run_campaign(campaign, bench, tmp_path / "run.h5")["results"]["shape"]
    assert shape["trusted"]
    assert shape["patterns"] == 96
    with open_run(tmp_path / "run.h5") as run:
        assert np.array_equal(run.states[1], read_patterns(out, (16, 16), 2)[:][0])


def test_given_frequencies_no_device_is_needed(files, tmp_path):
    campaign, bench, out = files
    absent = tmp_path / "absent"
    port, resource = f"port = '{absent}'", f"resource = 'ASRL{absent}::INSTR'"
    bench.write_text(BENCH.format(port=port, resource=resource))
    campaign.write_text(CAMPAIGN + "patterns = 20\n")
    summary = json.loads(design(*files, "--frequency", "5.5 GHz", "--method", "graded").stdout)
    assert summary["echo_gain_db"] > 2
    assert summary["frequencies_hz"] == [5.5e9]
    assert len(read_patterns(out, (16, 16), 2)) == 20
    assert design(*files, "--frequency", "fast").exit_code == 2
    with pytest.raises(InputError, match="Give the unit"):
        design(*files, "--frequency", "5.5")


@pytest.mark.parametrize(
    ("text", "name", "message"),
    [
        ("[sweep]\n", "new.csv", r"no \[sense\] table"),
        (CAMPAIGN.replace("0, 0, 1", "0, 0, -1"), "new.csv", "sense.toml.*not in front"),
        (CAMPAIGN + "patterns = 3\n", "new.csv", "16 patterns or more"),
        (CAMPAIGN, "new.npy", "written as text"),
        (CAMPAIGN, "bench.toml", "one of the inputs"),
        (CAMPAIGN, "designed.csv", "already exists"),
    ],
)
def test_refusals(files, text, name, message):
    campaign, bench, out = files
    campaign.write_text(text)
    out.write_text("kept")
    with pytest.raises(InputError, match=message):
        design_file(campaign, bench, out.with_name(name), frequencies_hz=[5.5e9])
    assert out.read_text() == "kept"
    assert not list(out.parent.glob("new*"))
