"""Score [optimise] in seeded rooms, through the drivers, against each room's true optimum."""

import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from hil.bench.bench import Bench, load_bench
from hil.campaign.runner import run_campaign, summarise
from hil.rf.decibels import amplitude_db, power_db
from hil.sim.emulators.instruments.modem import ESTIMATE_HZ
from hil.sim.simulation import Simulation
from hil.sim.world import THERMAL_DBM_HZ, World
from hil.studies.tuning.optimum import best_level, true_terms
from hil.tuning.spectrum import NoSignal

Table = dict[str, Any]
FREQUENCY_HZ = 5.53e9
CABLE_DELAY_S = 20e-9
SWEEP = {"start": "5.5 GHz", "stop": "5.6 GHz", "points": 11}
ONE_POINT = {"frequency": FREQUENCY_HZ}
RICH = {"echoes": 60, "echo_level": 0.0}
MODEM = {"profile": "command", "command": ["rsrp"], "unit": "dBm", "step": 1, "lag": "200 ms"}
SIDE_WALL = {"position": [2.5, 0, 0], "facing": [-1, 0, 2]}
_POWER_DBM, _IF_BANDWIDTH_HZ = -10.0, 1e5


@dataclass(frozen=True)
class Rooms:
    """Antennas 1 to 5 m away, three echoes at -16 dB, and a static path as strong as the rest."""

    profile: Table | None = None  # a surface other than the Open Source RIS
    sweep: Table = field(default_factory=lambda: SWEEP)
    scene: Table = field(default_factory=dict)
    flaws: Table = field(default_factory=dict)
    snr_db: float = 30.0  # of a random pattern's signal by way of the surface, at one frequency
    phase: bool = True
    receiver: Table | None = None  # a modem, in place of the network analyser
    users: int = 1
    second: Table | None = None  # where another surface of the kind stands

    def bench(self, seed: int, folder: Path) -> Bench:
        analyser = {
            "profile": "keysight-pna",
            "power": _POWER_DBM,
            "if_bandwidth": _IF_BANDWIDTH_HZ,
        }
        receiver = (self.receiver or analyser) | self.sweep
        scene = {"distance": [1, 5], "static": 0.0} | self.scene
        surface: Table = {"profile": "open-source-ris"}
        if self.profile:
            (folder / "surface.toml").write_text(tomli_w.dumps(self.profile))
            surface = {"profile": folder / "surface.toml"}
        second = [surface | self.second | {"name": "second"}] if self.second else []
        tables = {
            "surface": [surface, *second],
            "receiver": [receiver | {"name": f"user{n}"} for n in range(self.users)],
            "simulation": {"seed": seed, "cable_delay": CABLE_DELAY_S, "scene": scene} | self.flaws,
        }
        return load_bench(tables)

    def set_up(self, bench: Bench) -> tuple[World, float]:
        """The world with its noise set, and a random pattern's signal at the weakest user."""
        assert isinstance(bench.stand_in, Simulation)
        world = bench.stand_in.world
        random_db = min(
            power_db(true_terms(world, FREQUENCY_HZ, name)[1].var(axis=1).sum())
            for name in bench.receivers
        )
        floor_db = (
            THERMAL_DBM_HZ
            + power_db(ESTIMATE_HZ if self.receiver else _IF_BANDWIDTH_HZ)
            - _POWER_DBM
        )
        world.noise_figure_db = random_db - self.snr_db - floor_db
        for receiver in bench.receivers.values():
            receiver.phase = receiver.phase if self.phase else "none"
        return world, random_db

    def score(self, seed: int, campaign: Table) -> Table:
        """The job's summary, with true levels of the pattern that it left on the board."""
        with tempfile.TemporaryDirectory() as name, self.bench(seed, Path(name)) as bench:
            world, random_db = self.set_up(bench)
            keys = {"optimise": {"frequency": FREQUENCY_HZ} | campaign}
            with suppress(NoSignal):  # which the result says too
                run_campaign(keys, bench, Path(name) / "run.h5")
            summary = summarise(Path(name) / "run.h5")["results"]["optimise"]
            served = [user for user in bench.receivers if user not in campaign.get("null", [])]
            now_s, at_hz = bench.clock.now(), np.array([FREQUENCY_HZ])
            levels_db = {
                user: amplitude_db(world.s21_of({}, at_hz, now_s, user)[0])
                for user in bench.receivers
            }
        level_db = min(levels_db[user] for user in served)
        return summary | {
            "loss_db": amplitude_db(best_level(world, FREQUENCY_HZ, served)) - level_db,
            "against_random_db": level_db - random_db,
            "true_levels_db": levels_db,
        }
