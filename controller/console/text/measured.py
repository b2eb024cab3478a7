"""What `measure` prints, and the files that it writes."""

import csv
import io
from pathlib import Path
from typing import Any

from stiction.controller.commission.measuring.lab import Lab, Table
from stiction.controller.console.options import json_text
from stiction.controller.console.plots.measured import FIGURES
from stiction.controller.console.plots.style import save
from stiction.controller.console.text.lines import labelled, with_interval
from stiction.controller.supervisor.stored.documents import write_file


def measured_text(results: dict[str, Any]) -> str:
    lines = {name: with_interval(one) for name, one in results["parameters"].items()}
    lines |= {"rig time": f"{results['rig_time_s']:.0f} s", "results": results["folder"]}
    lines["recording"] = results["recording"]
    heading = ["Each value has its 95 % interval in brackets."] * bool(results["parameters"])
    return "\n".join([*heading, labelled(lines, 21), *(f"Note: {note}" for note in results["notes"])])


def _write_csv(path: Path, rows: Table) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    write_file(path, text.getvalue().encode())


def save_measured(folder: Path, results: dict[str, Any], lab: Lab) -> None:
    write_file(folder / "measured.json", json_text({"version": 1} | results, 1).encode())
    tables = {name: results.get(name) for name in (*FIGURES, "breakaway_rest", "breakaway_trials")}
    tables["parameters"] = [{"name": name, **one} for name, one in results["parameters"].items()]
    for name, rows in tables.items():
        if rows:
            _write_csv(folder / f"{name}.csv", rows)
        if rows and name in FIGURES:
            figure = FIGURES[name](results, lab)
            save(figure, folder / f"{name}.png")
            figure.set_layout_engine("none")  # It is laid out already.
            save(figure, folder / f"{name}.pdf")
