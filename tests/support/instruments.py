"""Benches for each receiver, and what the simulated world says that it should read."""

from pathlib import Path

import numpy as np

from hil.bench.bench import Bench
from hil.bench.file import BenchFile
from hil.devices import Context
from hil.sim.clock import VirtualClock
from hil.sim.simulation import Simulation

SPAN = 'start = "5.5 GHz"\nstop = "5.6 GHz"\npoints = 11\npower = "-10 dBm"'
SINGLE = 'frequency = "5.53 GHz"\npower = "-10 dBm"'
LOW_SPAN = 'start = "2.4 GHz"\nstop = "2.5 GHz"\npoints = 3'
TONE = 'frequency = "5.53 GHz"'
SCPI_VNAS = ["keysight-pna", "keysight-ena", "rs-znb", "rs-zva", "rs-znl", "copper-mountain"]
ANALYSERS = ["rs-fsw", "rs-fsv", "keysight-x-series"]

# A name for the test, and then the profile and its keys.
RECEIVERS = {
    **{profile: (profile, SPAN) for profile in [*SCPI_VNAS, "librevna"]},
    **{
        f"{profile} at one frequency": (profile, SINGLE)
        for profile in ["keysight-pna", "rs-znb", "copper-mountain", "librevna"]
    },
    **{
        f"{profile} averaging": (profile, f"{SPAN}\naverages = 3")
        for profile in ["keysight-pna", "rs-znb", "copper-mountain"]
    },
    "nanovna": ("nanovna", LOW_SPAN),
    "nanovna-v2": ("nanovna-v2", LOW_SPAN),
    **{profile: (profile, TONE) for profile in [*ANALYSERS, "soapysdr"]},
    **{f"{profile} power": (profile, f'{TONE}\nmeasure = "power"') for profile in ANALYSERS},
    "soapysdr without a clock": (
        "soapysdr",
        f'{TONE}\ndevice = "driver=plutosdr"\nlatency = "5 ms"',
    ),
    "gnuradio": ("gnuradio", f'{TONE}\nlatency = "20 ms"'),
}
GENERATORS = {"rs-fsw": "rs-generator", "rs-fsv": "rs-generator", "soapysdr": "rs-generator"}
GENERATORS |= {"keysight-x-series": "keysight-generator", "gnuradio": "keysight-generator"}


def bench_text(profile, keys, route="memory", more="", surface="open-source-ris", source=""):
    if profile in GENERATORS:
        source = f'[source]\nprofile = "{GENERATORS[profile]}"\n{SINGLE}\n{source}'
    return f"""
[surface]
profile = "{surface}"
[receiver]
profile = "{profile}"
{keys}
{source}
[simulation]
route = "{route}"
noise_figure = 0
{more}
"""


def simulated(*tables, **options):
    return Bench(BenchFile.parse(bench_text(*tables, **options), Path("b.toml")))


def emulated_address(profile, keys=""):
    """A simulation on the wire with no driver attached, and its receiver's address."""
    simulation = Simulation(BenchFile.parse(bench_text(profile, keys, "wire"), Path("b.toml")))
    (table,) = [slot.table for slot in simulation.attach() if slot.role == "receiver"]
    return simulation, table.get("resource") or table["port"]


def emulator_of(bench, name="receiver"):
    device = bench.devices[name]
    return getattr(device, "scpi", device).wire.link.cable.emulator


def front_panel(bench, command, name="receiver"):
    return emulator_of(bench, name).receive(command.encode() + b"\n", bench.clock.now())


def patterns(bench, count, seed=0):
    return bench.model.random_patterns(count, np.random.default_rng(seed))


def show(bench, pattern):
    bench.surface.send(pattern)
    bench.surface.wait()


def measured(bench, pattern):
    show(bench, pattern)
    bench.receiver.acquire()
    return bench.receiver.fetch()


def rf_dbm(bench):
    return bench.stand_in.world.rf_dbm.at(float("inf"))


def truth(bench, pattern):
    """From the physics alone, with no emulator or driver in between."""
    receiver = bench.receiver
    s21 = bench.stand_in.world.s21_of(pattern, receiver.frequencies_hz, bench.clock.now())
    if receiver.unit == "1":
        return s21
    # The simulated SoapySDR radio is at full scale with -10 dBm at its usual gain.
    level_db = -10 + 10 * (receiver.describe()["identity"].startswith("simulated"))
    return (np.abs(s21) if receiver.phase == "none" else s21) * 10 ** (level_db / 20)


def is_true(bench, pattern, trace):
    expected = truth(bench, pattern)
    return np.abs(trace - expected).max() < 2e-3 * np.abs(expected).max() + 2e-5


class Script:
    """A link that answers from a table of bytes, and keeps what it was sent."""

    def __init__(self, replies):
        self.replies, self.sent, self.unread = replies, [], b""

    def open(self):
        self.unread = b""

    def close(self):
        pass

    def write(self, data):
        self.sent.append(data)
        reply = self.replies.get(data, b"")
        self.unread += reply.pop(0) if isinstance(reply, list) else reply

    def read(self, timeout_s, count=None):
        data, self.unread = self.unread, b""
        if not data:
            self.clock.sleep(timeout_s)
        return data

    def context(self, address="memory://script", **options):
        self.clock = VirtualClock()
        return Context("receiver", clock=self.clock, in_memory={address: self}, **options)
