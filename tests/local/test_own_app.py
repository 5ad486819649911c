"""An app of a user's own on the emulator, where the `weir` command finds each of its back ends."""

import json
import subprocess
import sys
from pathlib import Path

from tests.local.emulator import need_local_run
from tests.local.serving import next_line, serving
from tests.stacks.own_app import write_project

WEIR = Path(sys.executable).with_name("weir")
DEPOSIT = {"id": "c1", "type": "deposit", "account": "a1", "amount": 5}
COMMANDS = {
    "Dev-Shop/Orders": DEPOSIT,
    "Prod-Shop/Orders": DEPOSIT | {"amount": 7},  # the same id, which one store would refuse
    "Seats": {"id": "c1", "type": "open", "show": "hamlet", "price": 10},
}


def test_send_and_status_find_each_back_end_of_two_stages(tmp_path):
    need_local_run()
    write_project(tmp_path)

    def weir(*words, given=None):
        command = [WEIR, "--local", "--port", str(ready["port"]), "--json", *words]
        return subprocess.run(command, cwd=tmp_path, input=given, capture_output=True, text=True)

    with serving([WEIR, "--json", "local", "--port", "0"], cwd=tmp_path) as local:
        ready = json.loads(next_line(local))
        assert ready["backends"].keys() == COMMANDS.keys()
        for name, each in COMMANDS.items():
            sent = weir(
                "--name", name, "send", "-", "--via", "api", "--wait", given=json.dumps(each)
            )
            assert (sent.returncode, '"applied"' in sent.stdout) == (0, True), sent
            status = json.loads(weir("--name", name, "status").stdout)
            assert (status["name"], status["problems"]) == (name, [])
            assert ("direct" in status["ways"]) == (name == "Seats")
        assert ", ".join(["Dev-Shop/Orders", "Seats", "Prod-Shop/Orders"]) in weir("status").stderr
