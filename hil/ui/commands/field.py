"""Commands for field trials and for the operator."""

import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

import typer

from hil.errors import InputError
from hil.ui.commands.common import AsJson, BenchOption, Overwrite, show
from hil.ui.commands.detector import DETECTOR_HELP

commands = typer.Typer()


@commands.command()
def console(
    bench: BenchOption,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8750,
    runs: Annotated[
        Path | None,
        typer.Option(help="The folder of campaigns and runs. Default: the bench file's."),
    ] = None,
    host: Annotated[
        str, typer.Option(help="This machine's address on the network, to let a tablet in.")
    ] = "127.0.0.1",
    token: Annotated[
        str | None, typer.Option(envvar="HIL_CONSOLE_TOKEN", help="Default: a new random one.")
    ] = None,
) -> None:
    """Serve the operator's live page, and print its address."""
    from hil.signals import signals_interrupt
    from hil.ui.console.server import Console

    with suppress(KeyboardInterrupt), signals_interrupt():
        server = Console(bench, runs, host, port, token)
        print(f"Open {server.url}", flush=True)
        if host not in ("127.0.0.1", "localhost"):
            print("This is not encrypted: use it on a network that you trust.", file=sys.stderr)
        server.run()


@commands.command()
def serve(
    bench: Annotated[Path | None, typer.Argument(help="This machine's own bench file.")] = None,
    listen: Annotated[
        str, typer.Option(help="The node's address. Each device takes one of the next ports.")
    ] = "tcp://127.0.0.1:7400",
    keys: Annotated[
        Path | None, typer.Option(help="The node's folder from `hil keys`. Needed off loopback.")
    ] = None,
    detector: Annotated[str | None, typer.Option(help=f"Offer a detector: {DETECTOR_HELP}")] = None,
    cameras: Annotated[int, typer.Option(min=1, max=16, help="How many the detector serves.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Offer this machine's devices, or a detector, to a controller on another."""
    from hil.net import node
    from hil.signals import signals_interrupt

    if bench is None and detector is None:
        raise InputError("Give a bench file to serve, or --detector, or both.")
    with suppress(KeyboardInterrupt), signals_interrupt(), ExitStack() as cleanup:
        offers = cleanup.enter_context(node.bench_offers(bench)) if bench else []
        if detector is not None:
            from hil.beam.detectors.remote import detector_offers
            from hil.beam.detectors.settings import read_detector_settings

            offers += detector_offers(read_detector_settings(detector), cameras)
        served = cleanup.enter_context(node.serve(offers, listen, keys))
        ports = {name: device["port"] for name, device in served.directory()["devices"].items()}
        show({"address": served.address, "ports": ports}, as_json)
        sys.stdout.flush()
        dropped = 0
        while True:
            time.sleep(1.0)
            if (count := served.directory()["dropped"]) > dropped:
                print(f"Malformed or oversized messages dropped: {count}.", file=sys.stderr)
                dropped = count


@commands.command()
def keys(
    folder: Annotated[Path, typer.Argument(help="Where to put them.")] = Path("keys"),
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Make the keys that ZeroMQ needs off loopback. Copy FOLDER/node to each node."""
    from hil.net.keys import make_keys

    show(make_keys(folder, overwrite), as_json)
