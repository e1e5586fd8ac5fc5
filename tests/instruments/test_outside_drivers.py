"""scikit-rf's and PyMeasure's own drivers, unchanged, against our emulators."""

from contextlib import closing, contextmanager

import numpy as np
import pytest
import skrf
from pymeasure.instruments.agilent import AgilentE5062A
from pymeasure.instruments.keysight import KeysightPNA
from skrf.vi.vna.cmt import cobalt
from skrf.vi.vna.keysight import PNA
from skrf.vi.vna.nanovna import NanoVNAv2
from skrf.vi.vna.rohde_schwarz import ZVA
from support.instruments import LOW_SPAN, emulated_address

pytestmark = pytest.mark.timeout(60)  # scikit-rf waits for ever for a reply
SPAN = skrf.Frequency(5.5, 5.6, 11, "GHz")


@contextmanager
def serving(profile, keys=""):
    simulation, address = emulated_address(profile, keys)
    world = simulation.world

    def check(values, frequencies_hz=SPAN.f):
        now_s = simulation.clock.now()
        expected = world.s21_of(world.pattern(now_s), frequencies_hz, now_s)
        np.testing.assert_allclose(np.ravel(values), expected, atol=3e-5)
        assert np.abs(expected).max() > 1e-3

    with closing(simulation):
        yield address, check


def test_scikit_rf_pna():
    with serving("keysight-pna") as (address, check):
        vna = PNA(address)
        with closing(vna._resource):
            vna.write("OUTP ON")
            vna.ch1.frequency = SPAN
            vna.ch1.create_measurement("through", "S21")
            network = vna.ch1.get_measurement("through")
            vna.check_errors()
        check(network.s, network.f)


def test_scikit_rf_zva():
    with serving("rs-zva") as (address, check):
        vna = ZVA(address)
        with closing(vna._resource):
            vna.write("OUTP ON")
            vna.ch1.frequency = SPAN
            network = vna.ch1.get_sdata(2, 1)
            vna.check_errors()
        check(network.s, network.f)


def test_scikit_rf_copper_mountain():
    with serving("copper-mountain") as (address, check):
        vna = cobalt.Cobalt(address)
        with closing(vna._resource):
            vna.write("OUTP ON")
            vna.ch1.frequency = SPAN
            vna.ch1.param_def = "S21"
            vna.ch1.sweep()
            values, axis = vna.ch1.active_trace_sdata, vna.ch1.frequency
            vna.check_errors()
        check(values, axis.f)


def test_scikit_rf_nanovna_v2(require):
    with serving("nanovna-v2", LOW_SPAN) as (port, check):
        require(not port.startswith("socket"), "needs a pty")
        vna = NanoVNAv2(f"ASRL{port}::INSTR")
        with closing(vna._resource):
            vna.frequency = skrf.Frequency(2.4, 2.5, 5, "GHz")
            assert "Variant:2" in vna.device_info
            network = vna.get_sdata(2, 1)
        check(network.s, network.f)


def test_pymeasure_pna():
    with serving("keysight-pna") as (address, check):
        vna = KeysightPNA(address, visa_library="@py", write_termination="\n")
        with closing(vna.adapter):
            vna.write("CALC1:PAR:EXT 'through',S21")
            vna.output_enabled = True
            vna.ch_1.update_traces()
            vna.ch_1.single()
            assert vna.complete
            trace = vna.ch_1.tr_2
            assert trace.parameter == "S21"
            axis_hz, pairs = trace.x_data, trace.y_data_complex
            assert vna.check_errors() == []
        check(pairs @ [1, 1j], axis_hz)


def test_pymeasure_ena():
    with serving("keysight-ena") as (address, check):
        ends = {"read_termination": "\n", "write_termination": "\n"}
        vna = AgilentE5062A(address, visa_library="@py", **ends)
        with closing(vna.adapter):
            channel = vna.channels[1]
            channel.start_frequency, channel.stop_frequency, channel.scan_points = 1e9, 2e9, 11
            channel.traces[1].parameter = "S21"
            channel.trace_format = "POL"
            vna.output_enabled, vna.trigger_source = True, "BUS"
            vna.trigger_single()
            vna.wait_for_complete()
            (real, imaginary), axis_hz = channel.data, channel.frequencies
            assert vna.check_errors() == []
        check(real + 1j * imaginary, axis_hz)
