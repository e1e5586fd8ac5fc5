"""First steps: the demo, example files, the check-up and emulated devices."""

from pathlib import Path
from typing import Annotated

import typer

import hil
from hil.errors import InputError
from hil.ui.commands.common import AsJson, Overwrite, show

commands = typer.Typer()
BenchArgument = Annotated[Path, typer.Argument(help="The bench file.")]


@commands.command()
def demo(
    out: Annotated[Path, typer.Option(help="The folder for run files and report.html.")],
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Run both jobs on the simulator."""
    from hil.ui.demo import run_demo

    show(run_demo(out, overwrite), as_json)


@commands.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to put them.")] = Path(),
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Write commented bench and campaign files to start from."""
    from hil.files.output import copy_folder

    written = copy_folder(Path(__file__).parents[1] / "templates", folder, overwrite)
    show({"files": written, "next": f"hil doctor {folder / 'bench.toml'}"}, as_json)


@commands.command()
def doctor(
    bench: BenchArgument,
    bundle: Annotated[
        Path | None, typer.Option(help="Also write a ZIP file to send with a report of a fault.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Check every device, and say what to fix. Switches patterns, with RF on briefly."""
    if bundle is None:
        report = hil.doctor(bench)
    else:
        from hil.ui.bundle import doctor_with_bundle

        report = doctor_with_bundle(bench, bundle, overwrite)
    if as_json:
        show(report, as_json)
    else:
        for name, facts in report["devices"].items():
            problems = facts.pop("problems")
            show({f"{'FAILED' if problems else 'ok'} {name}": facts or "not reached"}, as_json)
            for problem in problems:
                print(f"  problem: {problem}")
        print("The bench is ready." if report["ok"] else "Fix the problems above, then try again.")
        if (data := report["data"]) != "devices":
            print(f"No real device was used. For the lab, remove [{data}] from {bench}.")
        show({"bundle": report.get("bundle")}, as_json)
    raise typer.Exit(0 if report["ok"] else 1)


@commands.command()
def emulate(
    bench: BenchArgument,
    out: Annotated[Path | None, typer.Option(help="Write a bench file that reaches them.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Serve simulated devices on ptys and loopback ports."""
    import sys
    import time
    from contextlib import suppress

    from hil.files.output import new_file
    from hil.signals import background_reads_fail, signals_interrupt
    from hil.sim.serve import emulated

    with suppress(KeyboardInterrupt), signals_interrupt(), emulated(bench) as served:
        if out is not None:
            with new_file(out, overwrite) as scratch:
                scratch.write_text(served.bench_text, encoding="utf-8")
        show(served.addresses, as_json)
        sys.stdout.flush()
        print('Serving. Ctrl-C stops. Type prompts here, as "Place the plate".', file=sys.stderr)
        with background_reads_fail(), suppress(OSError):
            for line in sys.stdin:
                try:
                    served.simulation.operator(line.strip())
                except InputError as error:
                    print(error, file=sys.stderr)
        while True:
            time.sleep(3600)
