import numpy as np
import pytest
from support.boards import patterns, shown, simulated

from hil.devices import SteppingSurface
from hil.errors import DeviceError, DeviceFault

DWELL_S = 200e-6


@pytest.mark.parametrize(
    ("table", "count"),
    [({"profile": "pin-32x32-2bit"}, 512), ({"profile": "pin-32x8", "rotation": 90}, 7)],
)
def test_each_entry_holds_from_its_pulse_to_the_end_of_its_dwell(table, count):
    with simulated(table) as bench:
        surface, world = bench.surface, bench.stand_in.world
        entries, began_s = patterns(surface, count), bench.clock.now()
        surface.load_table(entries)
        surface.step_table(DWELL_S)
        pulses_s = world.triggers.changes(began_s, bench.clock.now() - DWELL_S)
        for entry, pulse_s in zip(entries, pulses_s, strict=True):
            assert (world.pattern(pulse_s) == entry).all()
            assert (world.pattern(pulse_s + DWELL_S) == entry).all()
        assert (shown(bench) == entries[-1]).all()
        predicted_s = count * (surface.upload_time_s + surface.entry_time_s + DWELL_S)
        assert bench.clock.now() - began_s == pytest.approx(predicted_s, rel=0.1)


def test_a_table_is_uploaded_once_until_the_board_is_reopened():
    with simulated("pin-32x8") as bench:
        surface, entries = bench.surface, patterns(bench.surface, 20)
        surface.load_table(entries)
        loaded_s = bench.clock.now()
        surface.load_table(entries)
        assert bench.clock.now() == loaded_s
        bench.stand_in.faults.inject("reboot", "surface")
        with pytest.raises(DeviceFault, match="restarted"):
            surface.step_table(DWELL_S)
        surface.close()
        surface.open()
        surface.load_table(entries)
        surface.step_table(DWELL_S)
        assert (shown(bench) == entries[-1]).all()


def test_too_long_a_table_is_refused():
    with simulated("pin-32x8") as bench, pytest.raises(DeviceError, match="1 to 1024"):
        bench.surface.load_table(np.zeros((1025, 8, 32), np.uint8))


def test_only_one_board_with_a_table_can_step(tmp_path):
    (tmp_path / "p.toml").write_text("rows = 2\ncolumns = 2\npitch = 0.01\nprotocol.table_size = 0")
    for surfaces in ["pin-32x8", "pin-32x8"], [str(tmp_path / "p.toml")]:
        with simulated(*surfaces) as bench:
            assert not isinstance(bench.surface, SteppingSurface)
