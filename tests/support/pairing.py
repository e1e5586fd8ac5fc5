"""Benches that pair traces wrongly in ways that no acknowledgement shows, and sound ones that move.

Each trouble is put between the drivers and the engine, so the world's truth stays untouched.
"""

from collections import deque

import numpy as np

import hil

RECEIVERS = {
    "sweep": {"start": "5.5 GHz", "stop": "5.6 GHz", "points": 11},
    "one value": {"frequency": "5.53 GHz"},
    "whole dB": {"frequency": "5.53 GHz"},
}


def lag(bench, rng):
    """Nothing to add: it is the simulation's `settling`."""


def latches_late(bench, rng):
    send, queue = bench.surface.send, deque([np.zeros((16, 16), "u1")])
    bench.surface.send = lambda pattern: (queue.append(pattern), send(queue.popleft()))


def buffers(bench, rng):
    fetch, depth, queue = bench.receiver.fetch, rng.integers(1, 5), deque()

    def late():
        queue.append(fetch())
        return queue.popleft() if len(queue) > depth else queue[0] * (1 + 1e-4 * len(queue))

    bench.receiver.fetch = late


def averages(bench, rng):
    fetch, mean = bench.receiver.fetch, []

    def smoothed():
        mean[:] = [0.7 * (new := fetch()) + 0.3 * (mean[0] if mean else new)]
        return mean[0]

    bench.receiver.fetch = smoothed


def _ignoring(bench, ignored):
    send, shown, count = bench.surface.send, [np.zeros((16, 16), "u1")], iter(range(10**9))

    def unheard(pattern):
        shown[0] = shown[0] if ignored(next(count)) else pattern
        send(shown[0])

    bench.surface.send = unheard


def drops_some(bench, rng):
    _ignoring(bench, lambda count: rng.random() < 0.05)


def drops_one(bench, rng):
    unlucky = rng.integers(30, 200)
    _ignoring(bench, lambda count: count == unlucky)


def sticks(bench, rng):
    last = rng.integers(30, 200)
    _ignoring(bench, lambda count: count > last)


def _adding(bench, path):
    fetch = bench.receiver.fetch
    bench.receiver.fetch = lambda: path(fetch(), bench.clock.now())


def still(bench, rng):
    pass


def drifts(bench, rng):
    rate = rng.uniform(-1, 1, 2) @ [0.01, 0.2j]  # each second
    _adding(bench, lambda trace, time_s: trace * np.exp(rate * time_s))


def walker(bench, rng):
    doppler_hz, size, delay = (
        10 ** rng.uniform(-1.5, 1.5),
        10 ** rng.uniform(-4, -2.5),
        rng.random(),
    )

    def echo(trace, time_s):
        return trace + size * np.exp(
            2j * np.pi * (doppler_hz * time_s + delay * np.arange(len(trace)))
        )

    _adding(bench, echo)


def door(bench, rng):
    """A path that comes or goes at once, now and then."""
    times_s = bench.clock.now() + np.cumsum(rng.exponential(10 ** rng.uniform(-1.5, 0.5), 2000))
    paths = 1e-3 * rng.normal(size=(2001, 2)) @ [1, 1j]
    _adding(bench, lambda trace, time_s: trace + paths[times_s.searchsorted(time_s)])


def noisy(bench, rng):
    size = 10 ** rng.uniform(-4.5, -2)
    _adding(bench, lambda trace, _: trace + size * rng.normal(size=(len(trace), 2)) @ [1, 1j])


WRONG = (lag, latches_late, buffers, averages, drops_some, drops_one, sticks)
SOUND = (still, drifts, walker, door, noisy)


def trial(out, trouble, receiver, seed, count=250):
    """The run's summary of its checks, or the error that ended it; and its wrong rows."""
    rng = np.random.default_rng(seed)
    simulation = {"seed": seed, "noise_figure": 20}
    if trouble is lag:
        simulation["settling"] = 10 ** rng.uniform(-3, -0.3)
    tables = {
        "surface": {"profile": "open-source-ris"},
        "receiver": {"profile": "keysight-pna", "power": -10, **RECEIVERS[receiver]},
        "geometry": {"tx": [-1, 0, 1.5], "rx": [1.5, 0.3, 2.5]} if seed % 2 else {},
        "simulation": simulation,
    }
    patterns = rng.integers(2, size=(count, 16, 16))
    with hil.load_bench(tables) as bench:
        bench.surface.preloads = False  # a changed `send` would not match what was sent ahead
        trouble(bench, rng)
        if receiver == "whole dB":
            fetch, bench.receiver.unit = bench.receiver.fetch, "dBm"
            bench.receiver.fetch = lambda: np.round(20 * np.log10(abs(fetch())))
        try:
            with hil.record(bench, out, overwrite=True) as session:
                session.measure(patterns)
            error = None
        except hil.HilError as refusal:
            error = str(refusal)
        world, frequencies_hz = bench.stand_in.world, bench.receiver.frequencies_hz
        with hil.open_run(out) as run:
            summary, response = run.summaries.get("pairing"), run.response[:]
        if trouble in SOUND or not len(response):
            return error or summary, 0
        truth = np.array([world.s21_of(p, frequencies_hz, 0.0) for p in patterns[: len(response)]])
    if receiver == "whole dB":
        wrong = abs(10 ** (response / 20) - abs(truth[:, 0])) > 0.07 * abs(truth[:, 0]) + 2e-4
    else:
        wrong = (abs(response - truth) > 2e-4).any(axis=1)
    return error or summary, int(wrong.sum())
