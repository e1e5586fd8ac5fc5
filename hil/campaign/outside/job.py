"""The [control] job: another program says what to do, and all of it is recorded."""

from dataclasses import replace
from functools import lru_cache, partial
from typing import Self

from pydantic import field_validator, model_validator

from hil.bench.bench import Bench
from hil.campaign.job import Job, Plan
from hil.campaign.outside.doors import Doors, loopback_address
from hil.campaign.outside.responder import Responder
from hil.campaign.pattern_keys import PatternKeys
from hil.campaign.patterns import PatternSource
from hil.campaign.session import Session
from hil.errors import HilError, InputError
from hil.files.settings import Place
from hil.files.units import RadioHertz
from hil.net.keys import load_keys

_IDLE_S = 0.1  # between looks for a pause or stop


class ControlJob(Job):
    listen: str | None = None  # 127.0.0.1:7500 unless only `listen_zmq` is given
    listen_zmq: str | None = None
    keys: str | None = None  # a folder; never an `InputPath`, which a run would keep a copy of
    codebook: PatternKeys | None = None
    frequency: RadioHertz | None = None  # for steering; the sweep's middle by default
    moving: bool = False  # the scene, so that no point can be checked by measuring it again

    @field_validator("listen")
    @classmethod
    def _on_loopback(cls, listen: str) -> str:
        loopback_address(listen)
        return listen

    @model_validator(mode="after")
    def _keys_have_a_use(self) -> Self:
        if self.keys and not self.listen_zmq:
            raise ValueError("keys are for listen_zmq")
        return self

    def prepare(self, bench: Bench, place: Place) -> Plan:
        with self._doors(place):  # a taken port is refused before there is a run file
            codebook = self.chosen_codebook(bench, place)
        facts = {"beams": codebook[1].count} if codebook else {}
        return Plan(partial(self._run, place, codebook), None, facts=facts)

    def chosen_codebook(self, bench: Bench, place: Place) -> tuple[str, PatternSource] | None:
        if self.codebook is None:
            return None
        keys = self.codebook.model_copy(
            update={"frequency": self.codebook.frequency or self.frequency}
        )
        place = place.within("codebook")
        source = keys.source(bench, place)
        source = replace(source, make=lru_cache(1)(source.make))
        source.pattern(0)  # a codebook of the usual size is one block, and is now ready
        return keys.surface_name(bench, place), source

    def responder(
        self, session: Session, place: Place, codebook: tuple[str, PatternSource] | None
    ) -> Responder:
        bench, keys = session.bench, PatternKeys.model_construct(frequency=self.frequency)
        return Responder(
            session, lambda n: keys.frequency_hz(bench, bench.models[n], place), codebook
        )

    def _doors(self, place: Place) -> Doors:
        listen = self.listen or (None if self.listen_zmq else "127.0.0.1:7500")
        zmq_address = self.listen_zmq and f"tcp://{self.listen_zmq.removeprefix('tcp://')}"
        try:
            return Doors(
                listen, zmq_address, load_keys(place.resolve(self.keys)) if self.keys else None
            )
        except InputError as error:
            raise place.error(str(error)) from None

    def _run(
        self, place: Place, codebook: tuple[str, PatternSource] | None, session: Session
    ) -> None:
        def gone(why: str) -> None:
            session.rf_off()
            session.event("client", f"{why} RF is off.")

        session.skip_recorded()
        if self.moving:
            session.scene_moves()
        responder = self.responder(session, place, codebook)
        with self._doors(place) as doors:
            session.event("listen", f"Listening on {' and '.join(doors.addresses.values())}")
            while True:
                session.checkpoint()
                for request, send in doors.requests(_IDLE_S, gone):
                    try:
                        send(responder.answer(request))
                    except HilError as error:
                        send({"ok": False, "error": f"The run has ended. {error}"})
                        raise
                    if responder.ended:
                        return
