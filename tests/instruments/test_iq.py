"""Signal analysers, radios and the generator that feeds them."""

from fractions import Fraction

import numpy as np
import pytest
from support.instruments import (
    TONE,
    emulator_of,
    is_true,
    measured,
    patterns,
    show,
    simulated,
    truth,
)

from hil.campaign.engine import Engine
from hil.control import Control
from hil.devices import Context
from hil.drivers.iq import IqSettings, IqTrace
from hil.drivers.radio import gnuradio, soapy
from hil.errors import DeviceFault, InputError

CLOCKLESS = 'device = "driver=plutosdr"'


def tone(offset_hz, start_s=0.0):
    return 0.2j * np.exp(2j * np.pi * offset_hz * (start_s + np.arange(1024) / 1e6))


@pytest.mark.parametrize("error_hz", [0, 488, -31_234.5, 110_000])
def test_a_tone_is_found_between_bins_and_beside_a_spur(error_hz):
    trace_of = IqTrace(IqSettings(frequency=1e9), 1e9 - 250e3, 1e6)
    assert trace_of(tone(250e3 + error_hz) + 0.5) == pytest.approx([0.2], rel=1e-3)


def test_a_locked_tone_has_one_phase_whenever_it_is_captured():
    trace_of = IqTrace(IqSettings(frequency=1e9, locked=True), 1e9 - 250e3, 1e6)
    for start_s in (Fraction(1, 10**6), Fraction(123_457, 10**6)):
        # A clock set from GPS counts from 1970, which is too many cycles for a float.
        found = trace_of(tone(250e3, float(start_s)), start_s + 1_800_000_000)
        assert found == pytest.approx([0.2j], abs=1e-6)


@pytest.mark.parametrize("profile", ["rs-fsw", "keysight-x-series", "soapysdr", "gnuradio"])
def test_locked_receivers_keep_phase_against_a_reference_pattern(profile):
    with simulated(profile, f"{TONE}\nlocked = true") as bench:
        assert bench.receiver.phase == "drifting"
        bench.source.set_rf(True)
        reference, other = patterns(bench, 2)
        ratio = measured(bench, other) / measured(bench, reference)
        assert ratio == pytest.approx(truth(bench, other) / truth(bench, reference), rel=0.02)


@pytest.mark.parametrize("profile", ["rs-fsv", "keysight-x-series", "soapysdr", "gnuradio"])
def test_raw_samples_show_the_tone_at_its_offset(profile):
    keys = f'{TONE}\nmeasure = "samples"\nsamples = 5000\nsample_rate = "2 MHz"\noffset = "300 kHz"'
    with simulated(profile, keys) as bench:
        receiver = bench.receiver
        bench.source.set_rf(True)
        samples = measured(bench, patterns(bench, 1)[0])
        assert (receiver.sample_rate_hz, samples.shape) == (2e6, (5000,))
        assert set(receiver.frequencies_hz) == {5.53e9 - 300e3}
        spectrum = np.abs(np.fft.fft(samples - samples.mean()))
        assert np.fft.fftfreq(5000, 1 / 2e6)[spectrum.argmax()] == pytest.approx(300e3, abs=6e3)


@pytest.mark.parametrize(("latency", "measures"), [("0 s", 0), ("20 ms", 1)])
def test_a_flowgraph_holds_samples_from_before_the_switch(latency, measures):
    with simulated("gnuradio", f'{TONE}\nlatency = "{latency}"', surface="pin-32x8") as bench:
        shown = patterns(bench, 2)
        bench.source.set_rf(True)
        show(bench, shown[0])
        bench.clock.sleep(0.1)
        trace = measured(bench, shown[1])
        assert [is_true(bench, pattern, trace) for pattern in shown] == [not measures, measures]


def test_a_radio_without_a_clock_drops_a_queue_far_deeper_than_its_stated_latency():
    keys = f'{TONE}\n{CLOCKLESS}\nsample_rate = "100 kHz"\nlatency = "1 ms"'
    with simulated("soapysdr", keys) as bench:
        bench.source.set_rf(True)
        for pattern in patterns(bench, 4):
            assert is_true(bench, pattern, measured(bench, pattern))


@pytest.mark.parametrize("profile", ["soapysdr", "gnuradio"])
def test_a_capture_never_spans_lost_samples(profile):
    with simulated(profile, f'{TONE}\nmeasure = "samples"\nsamples = 9000\noffset = 77e3') as bench:
        bench.source.set_rf(True)
        bench.stand_in.faults.inject("lost", "receiver", after=3)
        steps = np.diff(measured(bench, patterns(bench, 1)[0]))  # which removes the spur
        assert np.ptp(np.angle(steps[1:] / steps[:-1])) < 0.2
        assert bench.stand_in.faults.injected["lost"] == 1
        bench.stand_in.faults.rates = {"lost": 0.9}
        with pytest.raises(DeviceFault, match="no unbroken run"):
            bench.receiver.acquire()
        bench.stand_in.faults.rates = {}


def test_clipping_is_a_fault():
    with simulated("soapysdr", f"{TONE}\ngain = 76") as bench:
        bench.source.set_rf(True)
        with pytest.raises(DeviceFault, match="clips"):
            measured(bench, patterns(bench, 1)[0])


@pytest.mark.parametrize("profile", ["rs-fsw", "keysight-x-series"])
@pytest.mark.parametrize("measure", ["tone", "power"])
@pytest.mark.parametrize("device", ["source", "receiver"])
def test_an_instrument_that_restarts_during_a_run_costs_no_row(profile, measure, device):
    with simulated(profile, f'{TONE}\nmeasure = "{measure}"') as bench:
        shown, events = patterns(bench, 3), []
        points = Engine(bench, Control(), lambda kind, text: events.append(text)).points(zip(shown))
        for pattern, (_, (trace,)) in zip(shown, points, strict=True):
            assert is_true(bench, pattern, trace)
            emulator_of(bench, device).receive(b"*RST\n", bench.clock.now())
        assert len(events) == 2


@pytest.mark.parametrize(
    ("module", "keys", "message"),
    [
        (soapy, {"device": "memory://receiver"}, "only inside the process"),
        (soapy, {"device": "serial=123"}, "name the driver"),
        (soapy, {"device": "driver=uhd", "offset": "1 MHz"}, "keep the tone in band"),
        (soapy, {"device": "driver=uhd", "samples": 10**8}, "1048576"),
        (gnuradio, {"address": "tcp://*:5555", "sample_rate": 1e6}, "connects to"),
        (gnuradio, {"address": "tcp://127.0.0.1:5555"}, "sample_rate: is missing"),
    ],
)
def test_a_wrong_radio_table_is_refused(module, keys, message):
    with pytest.raises(InputError, match=message):
        module.create_receiver({"profile": "radio", "frequency": 1e9} | keys, Context())
