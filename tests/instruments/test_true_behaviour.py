"""What real instruments do, by their makers' source and manuals, that a driver must allow for."""

from collections import deque

import numpy as np
import pytest
from support.instruments import (
    LOW_SPAN,
    RECEIVERS,
    SCPI_VNAS,
    SPAN,
    TONE,
    emulator_of,
    front_panel,
    is_true,
    measured,
    patterns,
    rf_dbm,
    simulated,
)

from hil.errors import DeviceError, DeviceFault


def all_true(bench, count=3):
    for source in bench.sources:
        source.set_rf(True)
    return all(is_true(bench, each, measured(bench, each)) for each in patterns(bench, count))


def test_librevna_sweeps_afresh_while_its_program_still_counts_as_running():
    with simulated("librevna", f'{SPAN}\nif_bandwidth = "50 Hz"') as bench:
        assert all_true(bench)
        old = bench.receiver.fetch()
        front_panel(bench, "VNA:ACQ:SINGLE TRUE")
        assert np.array_equal(bench.receiver.fetch(), old)


@pytest.mark.parametrize(
    ("parameter", "calibration", "driven"),
    [
        ("S21", "None", {1}),
        ("S12", "None", {2}),
        ("S21", "SOLT_1", {1}),
        ("S21", "SOLT_12", {1, 2}),
    ],
)
def test_librevna_drives_only_the_ports_that_it_needs(parameter, calibration, driven):
    bench = simulated("librevna", f'{SPAN}\nparameter = "{parameter}"')
    gui = emulator_of(bench)
    gui.calibration = calibration
    gui.paused.add("S22")
    with bench:
        assert all_true(bench)
        assert gui.driven == driven
        assert bench.receiver.describe()["settings"]["correction"] == calibration
        assert bench.receiver.changed_setting() is None
        gui.calibration = "ThroughNormalization_12"
        assert "VNA:CAL:ACTIVE?" in bench.receiver.changed_setting()
        gui.unlevelled = True
        with pytest.raises(DeviceFault, match="cannot reach the level"):
            bench.receiver.fetch()
    assert (gui.both_ports, gui.paused) == (True, {"S22"})


def test_nanovna_with_enhanced_response_and_a_change_on_its_screen():
    bench = simulated("nanovna", LOW_SPAN)
    device = emulator_of(bench)
    device.calibrated_hz, device.enhanced_response = (2_000_000_000, 2_500_000_000), True
    with bench:
        assert all_true(bench)
        assert "cal'ed" in bench.receiver.describe()["settings"]["correction"]
        assert bench.receiver.changed_setting() is None
        device.delay_ps = 250.0
        assert "edelay" in bench.receiver.changed_setting()
        bench.receiver.open()
        assert bench.receiver.describe()["settings"]["delay_ps"] == 250
        device.calibrated_hz = 50_000, 900_000_000
        with pytest.raises(DeviceError, match=r"on for 0\.05 to 900 MHz"):
            bench.receiver.open()


def test_a_litevna_left_applying_its_own_calibration_gives_raw_values():
    bench = simulated("nanovna-v2", LOW_SPAN)
    emulator_of(bench).receive(bytes([0x20, 0x26, 3]), 0.0)
    with bench:
        assert all_true(bench)


@pytest.mark.parametrize("driver", ["rtlsdr", "lime", "plutosdr"])
def test_a_radio_whose_time_stops_gives_amplitudes_and_refuses_phase(driver):
    keys = f'{TONE}\ndevice = "driver={driver}"'
    with simulated("soapysdr", keys) as bench:
        assert all_true(bench)
    with pytest.raises(DeviceError, match="Remove locked"):
        simulated("soapysdr", f"{keys}\nlocked = true").__enter__()


def test_a_capture_never_spans_an_overflow_that_only_a_tag_tells_of():
    with simulated(
        "gnuradio", f'{TONE}\nmeasure = "samples"\nsamples = 9000\noffset = 77e3'
    ) as bench:
        bench.source.set_rf(True)
        bench.stand_in.faults.inject("split", "receiver", after=3)
        samples = measured(bench, patterns(bench, 1)[0])
        assert np.ptp(np.angle(samples[1:] / samples[:-1])) < 0.05
        assert bench.stand_in.faults.injected["split"] == 1


@pytest.mark.parametrize("profile", ["rs-fsv", "keysight-x-series"])
def test_what_the_last_user_left_on_a_generator_or_analyser_is_undone(profile):
    bench = simulated(profile, f'{TONE}\nmeasure = "power"')
    front_panel(bench, "FREQ:MODE LIST;:POW:MODE LIST", "source")
    front_panel(bench, "CALC:UNIT:POW DBUV")
    with bench:
        assert all_true(bench)


def test_a_level_offset_cannot_hide_power_above_the_limit():
    bench = simulated("rs-fsv", TONE, more='[limits]\nmax_power = "0 dBm"')
    front_panel(bench, "POW:OFFS -6", "source")
    with bench:
        assert bench.source.describe()["settings"]["level_offset"] == -6
        bench.source.set_rf(True)
        assert rf_dbm(bench) == -4
        with pytest.raises(DeviceError, match="6 dB that its level offset hides"):
            bench.source.set_power(-5)


def test_a_generator_that_falls_back_on_its_own_reference_is_refused():
    bench = simulated("keysight-x-series", TONE, source='reference = "external"')
    emulator_of(bench, "source").has_reference = False
    with pytest.raises(DeviceError, match="no external reference"):
        bench.__enter__()


class MessageExchange:
    """IEEE 488.2, as on GPIB and USB: a reply waits to be read, and a new command discards it."""

    def __init__(self, emulator, clock):
        self.emulator, self.clock, self.output, self.complaints = emulator, clock, deque(), []

    def open(self):
        self.output.clear()

    def close(self):
        pass

    def write(self, data):
        if self.output:
            self.complaints.append(("interrupted", data))
            self.output.clear()
        self.output += self.emulator.receive(data, self.clock.now())

    def read(self, timeout_s, count=None):
        if not self.output or self.output[0].at_s > self.clock.now() + timeout_s:
            self.clock.sleep(timeout_s)
            return b""
        self.clock.sleep(self.output[0].at_s - self.clock.now())
        return self.output.popleft().data


@pytest.mark.parametrize("name", [*SCPI_VNAS, "rs-fsw", "keysight-x-series"])
def test_no_query_is_interrupted_on_a_link_that_holds_one_message(name):
    bench = simulated(*RECEIVERS[name])
    link = MessageExchange(emulator_of(bench), bench.clock)
    bench.receiver.scpi.wire.link = link
    with bench:
        if name != "keysight-x-series":
            bench.receiver.begin()  # and then abandoned
        assert bench.receiver.changed_setting() is None
        assert all_true(bench)
    assert link.complaints == []
