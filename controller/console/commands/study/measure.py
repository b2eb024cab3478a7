"""`stiction measure`."""

import time
from pathlib import Path

import click

from stiction.controller.console.options import fast_option, json_option, json_text, yes_option
from stiction.errors import InputError


@click.command("measure")
@click.argument("rig")
@click.argument("what", nargs=-1)
@yes_option
@fast_option
@click.option("--law", metavar="NAME", help="The law whose steps are measured. [default: the rig file's]")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="A new or empty folder for the results. [default: named after the rig and the time]",
)
@json_option
def command(
    rig: str, what: tuple[str, ...], yes: bool, fast: bool, law: str | None, out: Path | None, as_json: bool
) -> None:
    """Run experiments on a tuned RIG, and write figures, CSV and JSON with 95 % intervals.

    WHAT is any of curve, breakaway, response and step, which are the default, and presliding and warm-up.
    """
    from stiction.controller.commission.measuring.experiments import DEFAULT, EXPERIMENTS
    from stiction.controller.commission.measuring.lab import Lab, Measured
    from stiction.controller.console.text.commissioning import confirm, progress_lines
    from stiction.controller.console.text.measured import measured_text, save_measured
    from stiction.controller.supervisor.assemble import law_name
    from stiction.controller.supervisor.commissioning import SessionRunner
    from stiction.controller.supervisor.rigfile import load_rig
    from stiction.controller.supervisor.session import Session
    from stiction.sim.settings import turn_length

    asked = [name.lower() for name in what or DEFAULT]
    if unknown := [name for name in asked if name not in EXPERIMENTS]:
        raise InputError(f"There is no experiment {unknown[0]!r}. Use {', '.join(EXPERIMENTS)}.")
    rig_file = load_rig(rig)
    out = out or Path(f"{rig_file.path.stem}-{time.strftime('%Y%m%d-%H%M%S')}")
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} is not empty, and may hold earlier results. Choose another with --out.")
    unit, found = rig_file.rig.unit, Measured()
    with Session(rig_file, fast) as session, SessionRunner(session, "measure") as runner:
        if session.tuned[0] is None:
            raise InputError(f"`measure` needs a tuned rig with one axis. Run `stiction tune` on {rig}.")
        stepped = session.job(law if law or "step" in asked else "pid-ff", "hold", recall=False).law
        lab = Lab(runner, rig_file.limits, stepped, rig_file.physical, unit, turn_length(unit) or 0.0)
        times_s = {name: estimate(lab) for name, (_, estimate) in EXPERIMENTS.items() if name in asked}
        plan = (
            f"The axis of {rig} will move both ways, at up to {lab.top_speed:.3g} {unit}/s, "
            f"for about {max(sum(times_s.values()) / 60, 1):.0f} min."
        )
        if yes:
            click.echo(plan, err=True)
        confirm(f"{plan} Is everyone clear?", yes)
        out.mkdir(parents=True, exist_ok=True)
        (out / "measured.json").touch()  # A folder that cannot be written to must show before the rig moves.
        try:
            with progress_lines() as lab.progress:
                for number, name in enumerate(times_s):
                    end_s = lab.time_s + sum(list(times_s.values())[number:])
                    lab.step = f"{name}, {number + 1} of {len(times_s)}; about {end_s:.0f} s in all"
                    runner.step = name
                    found.add(EXPERIMENTS[name][0](lab))
        finally:  # What was finished before a fault or a stop is kept.
            about = {"rig": rig_file.name, "unit": unit, "friction_unit": rig_file.physical.unit}
            about |= {"step_law": law_name(type(stepped))} if "step" in found.tables else {}
            span = [lab.centre - lab.span / 2, lab.centre + lab.span / 2]
            results = about | {"span": span, "rig_time_s": lab.time_s, **found.tables}
            results |= {"parameters": found.parameters, "notes": found.notes, "folder": str(out)}
            results["recording"] = str(runner.log.path) if hasattr(runner, "log") else None
            runner.found = {"measured": results}
            save_measured(out, results, lab)
            click.echo(json_text(results) if as_json else measured_text(results))
