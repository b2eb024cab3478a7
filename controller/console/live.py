"""A job on the terminal: a live status line that can never hold the loop up, and the closing summary."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import click
from rich.console import Console
from rich.live import Live
from rich.text import Text

from stiction.controller.console.text.lines import labelled
from stiction.controller.runtime.compiling import on_first_compile
from stiction.controller.runtime.job import Job
from stiction.controller.runtime.rows import State
from stiction.controller.supervisor.assemble import law_name
from stiction.controller.supervisor.session import Result, Session
from stiction.controller.supervisor.summary import Summary

_REFRESH_HZ = 5
_ERASE_LINE = b"\r\x1b[K"


def compile_notice() -> contextlib.AbstractContextManager[None]:
    """Say why the first run takes long. Enter it before the session, whose loop may be the one to speak."""

    def tell() -> None:
        notice = b"Compiling the control code. Only the first run waits for this.\n"
        with contextlib.suppress(OSError):
            os.write(2, _ERASE_LINE * os.isatty(2) + notice)

    return on_first_compile(tell)


@contextlib.contextmanager
def scope_page(session: Session, address: str | None) -> Iterator[None]:
    """Serve the scope if an address is given, and say where."""
    if not address:
        yield
        return
    from stiction.controller.console.scope.server import serve_scope

    with serve_scope(session.steering, address) as url:
        session.steering.scope_url = url
        # The link can move the motor, and a service's output stays in the journal for others to read.
        shown = "`stiction status` shows its link" if os.environ.get("NOTIFY_SOCKET") else url
        click.echo(f"Scope: {shown}", err=True)
        yield


def run_live(
    session: Session,
    job: Job,
    log: Path | None,
    overwrite: bool,
    watch: Callable[[Summary], None] | None = None,
    remember: bool = True,
) -> Result:
    """Run `job` with its status on standard error."""
    console = Console(stderr=True, highlight=False, markup=False, emoji=False, soft_wrap=True)
    seen: list[Summary] = []
    began_s = time.monotonic()

    def say(line: str) -> None:
        # A terminal that has stopped reading blocks this thread, and nothing else.
        threading.Thread(target=console.print, args=(line,)).start()

    def see(summary: Summary) -> None:
        if not seen:
            stack.enter_context(session.runner.step_aside())
        seen[:] = [summary]
        if watch:
            watch(summary)

    def status() -> Text:
        waiting = f"Getting ready, {time.monotonic() - began_s:.0f} s"
        return Text(_status_line(session, job, seen[0]) if seen else waiting, no_wrap=True)

    def show(ended: threading.Event) -> None:
        with Live(console=console, get_renderable=status, refresh_per_second=_REFRESH_HZ, transient=True):
            ended.wait()

    session.warn = say
    with contextlib.ExitStack() as stack:
        if console.is_terminal:
            ended = threading.Event()
            shown = threading.Thread(target=show, args=(ended,))
            shown.start()
            stack.callback(shown.join)
            stack.callback(ended.set)
        return session.run(job, log or True, overwrite=overwrite, remember=remember, watch=see)


def _status_line(session: Session, job: Job, summary: Summary) -> str:
    row, unit = summary.latest, session.rig_file.rig.unit
    total = f"/{job.duration_s:g}" if job.duration_s else ""
    return (
        f"{State(int(row['state'])).name.lower()} {row['time_s']:.1f}{total} s  "
        f"at {row['position'][0]:+.4g} {unit}  error {row['error'][0]:+.1e}  "
        f"command {row['command'][0]:+.0%}  missed ticks {summary.missed_ticks}"
    )


def closing_summary(session: Session, job: Job, result: Result) -> str:
    summary = result.summary
    unit = session.rig_file.rig.unit + ("/s" if job.path and job.path.speed_mode else "")
    timing = "median {p50:.1f}, p99 {p99:.1f}, max {max:.1f} µs"
    fresh = ", with no earlier learning" if job.law.learned() else ""
    start = ", from what it learned before" if job.recalled else fresh
    fault = result.trip and result.trip.name
    lines = {
        "rig": session.rig_file.name,
        "law": law_name(type(job.law)) + start if job.path else "none",
        "ticks": f"{summary.ticks} of {session.rig_file.rig.period_s * 1e3:g} ms, "
        f"{summary.missed_ticks} missed, {summary.stale_ticks} without a reply",
        "error": job.path
        and summary.armed_ticks
        and f"RMS {summary.rms_error:.3g}, peak {summary.max_error:.3g} {unit}",
        "shaped": summary.shaped_ticks
        and f"the reference was reshaped to fit the limits on {summary.shaped_ticks} ticks, and was up to "
        f"{summary.max_shaping:.3g} {session.rig_file.rig.unit} from what you asked for. "
        "The error leaves that out",
        "limited": summary.limited_ticks
        and f"the command was reduced to stay within the limits on {summary.limited_ticks} ticks",
        "lateness": session.runner.real_time
        and timing.format(**summary.lateness.figures()) + " in starting a tick",
        "compute": timing.format(**summary.compute.figures()) + " a tick",
        "fault": None if result.shut_down and fault == "interrupted" else fault,
        "tuning": result.gain_change,
        "recording": result.log,
        "lost": result.dropped_rows and f"{result.dropped_rows} ticks are missing from the recording",
    }
    return labelled(lines)
