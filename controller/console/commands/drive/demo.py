"""`stiction demo`."""

import dataclasses
import tempfile
from pathlib import Path

import click

from stiction.controller.console.names import first_free
from stiction.errors import InputError, RefusedError

# The law learns within a second, which is plain to see only after a stretch without learning.
UNLEARNED_SHARE = 0.2

_TOO_BUSY = """The run in real time was cut short: {}
A busy computer can stall for longer than a motor may go unwatched. `stiction doctor` shows how to fit it for
a real rig. The demo starts again in simulated time, which no stall disturbs."""


@click.command("demo")
@click.option("--duration", type=float, default=20.0, show_default=True, metavar="S", help="For each law.")
def command(duration: float) -> None:
    """Drive an emulated gearmotor over a pty in real time, with pid and then adaptive.

    The adaptive law starts with no knowledge of friction, and its learning is switched on after a fifth
    of the run. The table, the plot and both recordings are left in a new folder, stiction-demo. If the
    computer is too busy to keep real time, the demo says so and runs in simulated time.
    """
    from stiction.controller.console import compared
    from stiction.controller.console.live import compile_notice, run_live
    from stiction.controller.laws.interface import Learning
    from stiction.controller.runtime.job import Job
    from stiction.controller.supervisor.assemble import build_plant, law_name
    from stiction.controller.supervisor.rigfile import PluginPlant, RigFile, load_rig
    from stiction.controller.supervisor.session import Result, Session
    from stiction.controller.tools.compare import Comparison, compare
    from stiction.controller.tools.emulation import write_rig
    from stiction.hil.emulator import Emulator
    from stiction.hil.machine import Machine

    sessions: list[Session] = []

    def run(session: Session, job: Job) -> Result:
        name, port = law_name(type(job.law)), session.rig_file.rig.port
        where = f"over {port}" if port else "of simulated time"
        click.echo(f"Running {name} for {duration:g} s {where}", err=True)
        sessions.append(session)
        learns_from_s = UNLEARNED_SHARE * duration if name == "adaptive" else None
        job = dataclasses.replace(job, learning=Learning.FROZEN, learns_from_s=learns_from_s)
        return run_live(session, job, folder / f"{name}.mcap", True, remember=False)

    def both_laws(rig: RigFile) -> Comparison:
        rig = dataclasses.replace(rig, law={"adaptive": {"blank": True}})
        [comparison] = compare(rig, ["pid", "adaptive"], duration_s=duration, fast=rig.simulated, run=run)
        if trip := next((trial.trip for trial in comparison.trials if trial.trip), None):
            raise RefusedError(str(trip))
        return comparison

    def in_real_time() -> Comparison | None:
        """None if the guard or the driver gave up, as they must on a computer that stalls."""
        assert gearmotor.sim and not isinstance(gearmotor.sim, PluginPlant)
        Machine(build_plant(gearmotor))  # The emulator would compile it without a word.
        try:
            with (
                Emulator(gearmotor.sim, gearmotor.rig, "serial") as emulator,
                tempfile.TemporaryDirectory() as spare,
            ):
                return both_laws(write_rig(gearmotor, emulator.settings, Path(spare, "gearmotor.toml")))
        except RefusedError as error:
            if any(session.runner.stopped for session in sessions):
                raise
            click.echo(_TOO_BUSY.format(error), err=True)
            return None

    gearmotor, folder = load_rig("gearmotor"), _new_folder()
    try:
        with compile_notice():
            comparison = in_real_time() or both_laws(gearmotor)
    finally:
        if not any(folder.iterdir()):
            folder.rmdir()
    table = compared.table(comparison)
    click.echo(table)
    (folder / "table.txt").write_text(f"{table}\n", encoding="utf-8")
    compared.plot(comparison, folder / "tracking.png")
    click.echo(f"Plot: {folder / 'tracking.png'}\nFor more: stiction report {folder}/*.mcap")


def _new_folder() -> Path:
    folder = first_free("stiction-demo")
    try:
        folder.mkdir()
    except OSError as error:
        raise InputError(
            f"Cannot make {folder} here: {error.strerror}. Change to a folder of yours."
        ) from None
    return folder
