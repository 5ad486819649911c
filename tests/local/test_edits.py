"""`weir local` takes each edit to the service, and keeps its store."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.local.emulator import need_local_run
from tests.local.serving import next_line, serving
from weir.cdk.source import Source
from weir.cli.local.outline import outline_of

WEIR = [sys.executable, "-m", "weir", "--json"]
SERVICE = """
from weir import Command, Entity, Event, Ref, Service
service = Service()

class Jar(Entity, kind="jar"):
    sweets: int = 0

class Share(Command, type="share"):
    jar: Ref[Jar]
    among: int

@service.decide
def share(command: Share, jar: Jar) -> None:
    jar.sweets += 12 // command.among
"""
MENDED = SERVICE.replace("command.among", "max(command.among, LEAST)")


def test_a_held_key_is_mended_and_released_and_a_new_field_reaches_the_api(tmp_path):
    need_local_run()
    subprocess.run([*WEIR, "init", tmp_path], check=True)
    service = tmp_path / "lambdas/service.py"
    service.write_text(SERVICE)

    def weir(*words, given=()):
        command = [*WEIR, "--local", "--port", str(ready["port"]), *words]
        text = "\n".join(json.dumps({"type": "share", "jar": "j"} | each) for each in given)
        return subprocess.check_output(command, cwd=tmp_path, input=text, text=True)

    def edit(text):
        # In one step, as it might otherwise be seen half written.
        (draft := tmp_path / "draft").write_text(text)
        draft.replace(service)
        return json.loads(next_line(local))

    command = [*WEIR, "local", "--port", "0", "-c", "weir:ways=queue"]
    with serving(command, cwd=tmp_path) as local:
        ready = json.loads(next_line(local))
        weir("send", "-", given=[{"id": "a", "among": 4}, {"id": "b", "among": 0}])
        weir("send", "-", "--wait", given=[{"id": "after", "jar": "other", "among": 1}])
        synthesis = Path(ready["log"]).with_name("cdk") / "synth.log"
        synthesized = synthesis.stat().st_mtime

        assert edit(f"{MENDED}\nLEAST = 1") == ready
        assert json.loads(weir("failures", "redrive"))["redriven"] == 1
        assert synthesis.stat().st_mtime == synthesized

        (tmp_path / "lambdas/prices.json").write_text("{}")
        assert json.loads(next_line(local)) == ready

        failed = edit(f"{MENDED}\nLEAST = one")
        assert failed["status"] == "failed" and "service.py:16" in failed["reason"]

        assert edit(SERVICE.replace("among", "between")) == ready
        weir("send", "-", "--via", "api", "--wait", given=[{"id": "c", "between": 2}])
        assert json.loads(weir("get", "jar", "j"))["state"] == {"sweets": 3 + 12 + 6}


@pytest.mark.parametrize(
    ("file", "more"),
    [
        ("service.py", "class Shared(Event, type='shared'): ..."),
        ("service.py", "service.webhook('shop', scheme='github')(lambda delivery: None)"),
        ("requirements.txt", "httpx"),
    ],
)
def test_events_webhooks_and_packages_need_the_cdk(tmp_path, file, more):
    (tmp_path / "service.py").write_text(SERVICE)
    source = Source.at(tmp_path, "service:service")
    before = outline_of(source)

    with (tmp_path / file).open("a") as edited:
        edited.write(more)

    assert outline_of(source) != before
