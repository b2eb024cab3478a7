"""`stiction serve`."""

import dataclasses
import sys
from pathlib import Path

import click

from stiction.controller.console.names import first_free
from stiction.controller.console.options import live_options, mode_option


@click.command("serve")
@click.argument("rig")
@mode_option
@live_options
def command(
    rig: str, law: str | None, mode: str, learning: str, log: Path | None, overwrite: bool, scope: str | None
) -> None:
    """Keep RIG up and disarmed. Steer it with arm, set, stop and reset, or from the scope."""
    import msgspec

    from stiction.controller.console.live import closing_summary, compile_notice, run_live, scope_page
    from stiction.controller.supervisor.notify import Notifier
    from stiction.controller.supervisor.rigfile import load_rig
    from stiction.controller.supervisor.session import Session

    first_log = log
    live_gains: dict[str, float] = {}
    with (
        compile_notice(),
        Session(load_rig(rig)) as session,
        Notifier() as notifier,
        scope_page(session, scope),
    ):
        while True:
            job = session.job(
                law, speed_mode=mode == "speed", learning=learning, serving=True, keeps_rows=False
            )
            job = dataclasses.replace(
                job, gains=job.gains and msgspec.structs.replace(job.gains, **live_gains)
            )
            result = run_live(session, job, log, overwrite, notifier.see)
            if result.interruption or not session.steering.do_interlude():
                break
            log, overwrite = first_log and first_free(str(first_log.with_suffix("")), first_log.suffix), False
            learning, live_gains = session.steering.status()["learning"], session.steering.gains()
    click.echo(closing_summary(session, job, result))
    if result.interruption and result.shut_down:
        click.echo(f"{result.interruption.name} closed the rig. The motor was already off.", err=True)
        sys.exit(result.interruption.exit_status)
    result.check()
