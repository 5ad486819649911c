"""`weir local` in a process of its own, with a limit on every wait for it."""

import select
import signal
import subprocess
from contextlib import contextmanager

_SECONDS_FOR_A_LINE, _SECONDS_TO_END = 180, 30


@contextmanager
def serving(command, *, ended_by=signal.SIGTERM, **options):
    """Gives the process. It fails the test if the signal does not end it."""
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        bufsize=0,  # `select` cannot see a line that is in a buffer
        preexec_fn=lambda: signal.signal(ended_by, signal.SIG_DFL),  # a background job ignores it
        **options,
    ) as process:
        try:
            yield process
        finally:
            process.send_signal(ended_by)
            try:
                process.wait(_SECONDS_TO_END)
            finally:
                process.kill()


def next_line(process):
    assert select.select([process.stdout], [], [], _SECONDS_FOR_A_LINE)[0], "It printed nothing."
    line = process.stdout.readline().decode()
    assert line, "It has ended."
    return line
