"""Run the core tests under Windows Python, on Wine.

Further arguments go to pytest, with paths that start in tests/. Needs `wine`, `micromamba` and GNU
`ld`. Everything that it installs stays in build/windows.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hil.sim.serve import emulated

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "build" / "windows"
HOME = FOLDER / "python"
LIBRARIES = HOME / "Lib" / "site-packages"
VERSION = "3.12"
SOURCE = FOLDER / "source"
TESTS = ("core", "safety", "--ignore", "core/test_packaging.py")  # the wheel is built on Linux
TEST_LIBRARIES = ("pytest", "pytest-timeout", "hypothesis", "httpx", "xarray", "h5netcdf", "sigmf")
# pip reads environment markers for this machine, whatever --platform says.
WINDOWS_ONLY = ("colorama", "tzdata")
PIP = (sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--no-compile")
WINE = {
    "WINEPREFIX": str(FOLDER / "prefix"),
    "WINEDEBUG": "-all",
    # Microsoft's own C runtime, which comes with this Python: Wine's has no complex numbers.
    "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree=;mshtml=;winedbg.exe=",
    "OPENBLAS_NUM_THREADS": "1",
}
# Two more functions that Wine 8 lacks. shutil does without the first, and pyserial looks the second
# up as it is imported, but calls it only to word an error.
SITECUSTOMIZE = """
import _winapi, ctypes

del _winapi.CopyFile2
look_up = ctypes.WinDLL.__getitem__
ctypes.WinDLL.__getitem__ = lambda dll, name: look_up(
    dll, "CM_Get_Version" if name == "CM_MapCrToWin32Err" else name
)
"""


def install_python() -> None:
    channel = ["--override-channels", "--channel", "conda-forge", "--platform", "win-64"]
    subprocess.check_call(["micromamba", "create", "-yqp", HOME, *channel, f"python={VERSION}"])
    # What Wine 8 lacks: enough of WMI for `platform`, and the random numbers that Rust asks for.
    (HOME / "DLLs" / "_wmi.pyd").unlink()
    exports = FOLDER / "bcryptprimitives.def"
    exports.write_text("EXPORTS\nProcessPrng = advapi32.SystemFunction036\n")
    library = HOME / "bcryptprimitives.dll"
    subprocess.check_call(["ld", "-m", "i386pep", "--shared", "-e", "0", "-o", library, exports])
    subprocess.check_call(["wine", "winecfg", "-v", "win10"], env=os.environ | WINE)


def install_libraries() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    needed = [
        line.partition(";")[0] for line in project["dependencies"] if "== 'linux'" not in line
    ]
    needed += [*TEST_LIBRARIES, *WINDOWS_ONLY]
    stamp = HOME / "libraries.txt"
    if not stamp.exists() or stamp.read_text().splitlines() != needed:
        wheels = ["--platform", "win_amd64", "--python-version", VERSION, "--only-binary", ":all:"]
        subprocess.check_call([*PIP, "--target", LIBRARIES, *wheels, *needed])
        stamp.write_text("\n".join(needed))


def install_project() -> None:
    """From a copy, so that the tests stay as they were when the package was built."""
    shutil.rmtree(SOURCE, ignore_errors=True)
    unwanted = shutil.ignore_patterns(".*", "build", "*.egg-info", "__pycache__")
    shutil.copytree(ROOT, SOURCE, ignore=unwanted)
    subprocess.check_call([*PIP, "--target", LIBRARIES, "--no-deps", SOURCE])


@contextmanager
def bench_on_a_com_port() -> Iterator[Path]:
    """Windows has no ptys, so the board's emulator runs here, behind one that Wine calls COM33."""
    world = SOURCE / "hil" / "ui" / "templates" / "bench.toml"
    with emulated(world) as served:
        port, link = served.addresses["surface"], FOLDER / "prefix" / "dosdevices" / "com33"
        link.unlink(missing_ok=True)
        link.symlink_to(port)
        (bench := FOLDER / "bench.toml").write_text(served.bench_text.replace(port, "COM33"))
        yield bench


def main() -> int:
    if missing := [name for name in ("wine", "micromamba", "ld") if not shutil.which(name)]:
        sys.exit(f"Install {' and '.join(missing)} first.")
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not (LIBRARIES / "sitecustomize.py").exists():
        install_python()
    (LIBRARIES / "sitecustomize.py").write_text(SITECUSTOMIZE)
    install_libraries()
    install_project()
    pytest = ["wine", HOME / "python.exe", "-m", "pytest", "-p", "no:cacheprovider"]
    data = os.path.abspath(os.environ.get("HIL_DATA", ROOT.parent / "shared" / "data"))
    with (
        bench_on_a_com_port() as bench,
        subprocess.Popen(
            [*pytest, *(sys.argv[1:] or TESTS)],
            cwd=SOURCE / "tests",
            env=os.environ | WINE | {"HIL_DATA": f"Z:{data}", "HIL_COM_BENCH": f"Z:{bench}"},
            # Python on Wine takes pipes as its streams, but not files.
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process,
    ):
        assert process.stdout is not None
        while text := os.read(process.stdout.fileno(), 4096):
            os.write(1, text)
    return process.returncode


if __name__ == "__main__":
    sys.exit(main())
