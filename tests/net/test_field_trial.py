import json
import shutil
import subprocess
import sys
from pathlib import Path

from support.field_trial import POINTS

# With its own process ids too, so that nothing in it can outlive the test.
ISOLATED = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--kill-child"]


def test_delay_loss_a_partition_and_killed_nodes_cost_no_row(tmp_path, require):
    require(shutil.which("unshare") and shutil.which("ip"), "needs Linux's unshare and ip")
    require(subprocess.call([*ISOLATED, "true"]) == 0, "this user may not make namespaces")
    trial = [*ISOLATED, sys.executable, "-m", "support.field_trial", tmp_path]
    findings = json.loads(
        subprocess.check_output(trial, cwd=Path(__file__).parents[1], timeout=280)
    )
    print(findings)
    assert (findings["exit_status"], findings["points"], findings["wrong_rows"]) == (0, POINTS, [])
    assert findings["patterns_in_order"] and not findings["rf_on_at_end"]
    assert findings["lost_packets"] > 0 and len(findings["faults"]) >= 3
    # The safety promise itself, and no measure of speed: it is a 1.2 s timer, with room to spare.
    assert findings["rf_off_after_partition_s"] < 2
    assert findings["rf_off_after_killed_controller_s"] < 2
