"""A node: devices offered to a controller on another machine.

Its desk answers questions and heartbeats at the node's address and never waits for a device. Each
device takes its commands on a port of its own, so that no thread stands between socket and driver.
"""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import zmq

from hil.bench.file import BenchFile
from hil.bench.guardian import claimed
from hil.bench.retry import RF_OFF_PATIENCE_S
from hil.bench.rf_off import BY_HAND
from hil.bench.slots import Slot, slots
from hil.errors import DeviceError
from hil.files.plugins import find_plugin
from hil.net.contract import facts_of, pack, pack_model
from hil.net.keys import load_keys
from hil.net.messages import Message
from hil.net.service import POLL_S, Offer, Service
from hil.net.sockets import (
    ANY_LOOPBACK_PORT,
    MessageSocket,
    bind,
    check_address,
    port_of,
    with_port,
)
from hil.signals import signals_deferred, while_suspended

# A ROUTER drops silently, and counts a reply as queued for up to a millisecond after it has left.
_REPLY_QUEUE = 64


class Node:
    def __init__(self, desk: MessageSocket, services: dict[str, Service]) -> None:
        self.address = desk.address
        self._desk, self._services = desk, services

    def directory(self) -> dict[str, Any]:
        channels = [self._desk, *(service.channel for service in self._services.values())]
        devices = {
            name: {"role": service.offer.role, "port": port_of(service.channel.address)}
            for name, service in self._services.items()
        }
        return {"devices": devices, "dropped": sum(channel.dropped for channel in channels)}

    def _run_desk(self, ended: threading.Event) -> None:
        while not ended.is_set():
            if (message := self._desk.receive(POLL_S)) is not None:
                if (answer := self._answer(message)) is None:
                    self._desk.dropped += 1
                else:
                    self._desk.send(pack(answer))
            for service in self._services.values():
                service.watch()
        for service in self._services.values():
            service.watch(closing_down=True)

    @contextmanager
    def _all_off(self) -> Iterator[None]:
        """For Ctrl-Z. Controllers see a node that went away, and open its devices again."""
        services = self._services.values()
        for service in services:
            service.suspended = True
        try:
            deadline_s = time.monotonic() + RF_OFF_PATIENCE_S
            time.sleep(POLL_S)  # a command to switch on may just have been admitted
            while not all(service.is_off() for service in services):
                if time.monotonic() > deadline_s:
                    raise DeviceError(BY_HAND)
                for service in services:
                    service.watch(closing_down=True)
                time.sleep(POLL_S)
            yield
        finally:
            for service in services:
                service.suspended = False

    def _answer(self, message: Message) -> dict[str, Any] | None:
        if message.topic == "hello":
            return self.directory()
        service = self._services.get(str(message.body.get("device")))
        if service is None:
            return None
        if message.topic == "model" and service.offer.role == "surface":
            board = service.device
            placement = {"placement": getattr(board, "placement", {})}
            return pack_model(board.model) | facts_of("surface", board) | placement
        sent_s = message.body.get("sent_s", 0.0)
        if message.topic == "beat" and isinstance(sent_s, int | float):
            state = service.beat(str(message.body.get("controller")))
            return state | {"sent_s": sent_s, "node_s": time.perf_counter()}
        return None


@contextmanager
def serve(
    offers: Sequence[Offer],
    address: str = ANY_LOOPBACK_PORT,
    keys: str | os.PathLike[str] | None = None,
) -> Iterator[Node]:
    """Serve until the block ends, on the port of `address` and the next one for each offer."""
    loaded = None if keys is None else load_keys(keys)
    check_address(address, loaded)
    ended = threading.Event()
    with ExitStack() as cleanup:
        # The desk comes first: a second node on this address must fail before it touches a device.
        desk = cleanup.enter_context(bind(zmq.ROUTER, address, loaded))
        services = {}
        for step, offer in enumerate(offers, 1):
            own = address if address.endswith("*") else with_port(address, port_of(address) + step)
            channel = cleanup.enter_context(bind(zmq.ROUTER, own, loaded, _REPLY_QUEUE))
            services[offer.name] = service = Service(offer, channel)
            # Finds a wrong port now, and switches off RF that a killed node left on.
            with closing(service.device):
                service.device.open()
        node = Node(desk, services)
        loops = [node._run_desk, *(service.run for service in services.values())]
        threads = [threading.Thread(target=loop, args=(ended,), daemon=True) for loop in loops]
        for thread in threads:
            thread.start()
        try:
            with while_suspended(node._all_off):
                yield node
        finally:
            with signals_deferred():
                ended.set()
                for thread in threads:
                    thread.join()


def _create(slot: Slot, limit_dbm: float | None) -> Any:
    return replace(slot, context=replace(slot.context, max_power_dbm=limit_dbm)).create()


def offers_of(found: Sequence[Slot]) -> list[Offer]:
    return [
        Offer(slot.context.name, slot.role, partial(_create, slot), slot.context.max_power_dbm)
        for slot in found
    ]


@contextmanager
def bench_offers(path: str | os.PathLike[str]) -> Iterator[list[Offer]]:
    """The devices of a bench file, which may hold any of them and may be simulated."""
    file = BenchFile.load(Path(path))
    if file.tables.replay is not None or not slots(file):
        raise file.place.error("a node needs at least one device, real or simulated.")
    with ExitStack() as cleanup:
        if file.tables.simulation is None:
            found = slots(file)
            cleanup.enter_context(claimed(found))
        else:
            # Another machine cannot follow the in-memory route, whose clock skips.
            simulation = find_plugin("stand_ins", "simulation", file.place)(file, "wire")
            found = cleanup.enter_context(closing(simulation)).attach()
        yield offers_of(found)
