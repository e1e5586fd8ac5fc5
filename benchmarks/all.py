"""Run every benchmark, or those whose names hold one of the given words. Prints Markdown."""

import subprocess
import sys
from pathlib import Path

failed = False
for script in sorted(Path(__file__).parent.glob("*.py")):
    wanted = not sys.argv[1:] or any(word in script.stem for word in sys.argv[1:])
    if wanted and script.stem not in ("all", "common"):
        print(f"## {script.stem}\n", flush=True)
        failed |= subprocess.call([sys.executable, script]) != 0
sys.exit(failed)
