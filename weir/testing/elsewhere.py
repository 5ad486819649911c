"""Decides commands again in other processes, where sets have another order.

Those run this file as a script, so that they import only the model and the user's service.
"""

import inspect
import os
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from weir.model.deciding import decide
from weir.model.entities import State
from weir.model.names import EntityId
from weir.model.parsing import parse_command
from weir.model.service import Service

# Each has an even chance to turn a set of two round, and a far better one with more.
_HASH_SEEDS = (1, 2)
_INSIDE = "WEIR_SWEEP_ELSEWHERE"


class Case(NamedTuple):
    body: bytes
    states: dict[EntityId, State]
    now: datetime


def verdict(service: Service, case: Case) -> dict[str, object]:
    """All that would be stored."""
    decision = decide(service, parse_command(service, case.body), case.states, case.now)
    written = {str(entity): state.fields for entity, state in decision.written.items()}
    return written | {"receipt": decision.receipt.fields}


def verdicts_elsewhere(service: Service, cases: list[Case]) -> list[list[dict[str, object]]]:
    """From each process. It warns, and gives none, if they cannot import the service."""
    if _INSIDE in os.environ:  # importing the service's module runs a sweep
        return []
    try:
        work = pickle.dumps((service.rules, service.kinds, cases))
        with ThreadPoolExecutor() as threads:
            answers = threads.map(partial(_ask, work, [*sys.path, *_roots(service)]), _HASH_SEEDS)
            return list(map(pickle.loads, answers))
    except (pickle.PicklingError, AttributeError, subprocess.CalledProcessError):
        warnings.warn(
            "The sweep could not check that the order of sets does not matter. Define the service "
            "at the top level of a module that another process can import.",
            stacklevel=4,
        )
        return []


def _roots(service: Service) -> set[str]:
    """Where its modules' names start from, which pytest may have left out of `sys.path`."""
    modules = (inspect.unwrap(rule.function).__globals__ for rule in service.rules.values())
    return {
        str(Path(each["__file__"]).parents[each["__name__"].count(".") + ("__path__" in each)])
        for each in modules
        if "__file__" in each
    }


def _ask(work: bytes, path: list[str], seed: int) -> bytes:
    own = {"PYTHONHASHSEED": str(seed), "PYTHONPATH": os.pathsep.join(path), _INSIDE: "1"}
    command = [sys.executable, "-P", __file__]
    done = subprocess.run(
        command, input=work, env=os.environ | own, capture_output=True, check=True
    )
    return done.stdout


def _answer(work: bytes) -> bytes:
    service, found = Service(), []
    service.rules, service.kinds, cases = pickle.loads(work)
    for case in cases:
        try:
            found.append(verdict(service, case))
        except Exception as error:
            found.append({"receipt": repr(error)})
    return pickle.dumps(found)


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):  # the service may print
        answer = _answer(sys.stdin.buffer.read())
    sys.stdout.buffer.write(answer)
