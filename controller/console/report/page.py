"""A report as one HTML file that needs nothing else."""

import base64
import hashlib
import re
import string
from collections.abc import Sequence
from html import escape
from importlib.resources import files

import msgspec

from stiction.controller.console.report.chart import Section
from stiction.controller.console.report.conclusion import conclusion, figure, remarks
from stiction.controller.console.report.digest import OPEN_LOOP, WHOLE, Digest
from stiction.controller.console.report.timelines import Runs
from stiction.controller.laws.catalog import FIXED_LAWS

_ASSETS = files("stiction.controller.console") / "assets"


def page(runs: Runs, sections: list[Section]) -> bytes:
    """Users' text is escaped here. In the browser it is only ever set as text."""
    script = _assets("uPlot.iife.min.js", "drawing.js", "charts.js", "gestures.js", "ticks.js", "report.js")
    rig_names = dict.fromkeys(str(run.settings.get("rig_name", "")) for run in runs.values())
    first, (tone, sentence) = next(iter(runs.values())), conclusion(runs)
    stretch = f", only from {first.start_s:,.2f} to {first.end_s:,.2f} s" * (first.window != WHOLE)
    ticks = {label: [axis.signals.blocks for axis in run.axes] for label, run in runs.items()}
    return (
        string.Template(_assets("report.html"))
        .substitute(
            title=escape(", ".join(rig_names)),
            subtitle=escape(", ".join(run.recording.path.name for run in runs.values()) + stretch),
            style=_assets("uPlot.min.css", "theme.css", "report.css"),
            tone=tone,
            conclusion=escape(sentence),
            remarks="".join(f'<p class="alert {one.tone}">{_marked(one.text)}</p>' for one in remarks(runs)),
            summary=_summary(runs),
            events="".join(_events(label if len(runs) > 1 else "", run) for label, run in runs.items()),
            settings="".join(_settings(label, run) for label, run in runs.items()),
            charts=_json(sections),
            ticks=_json(ticks),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            licence=_assets("uPlot.LICENSE"),
        )
        .encode(errors="replace")
    )


def _marked(text: str) -> str:
    """Escaped, with each command that a message quotes set as code."""
    return re.sub(r"`(stiction [^`]*)`", r"<code>\1</code>", escape(text))


def _assets(*names: str) -> str:
    return "\n".join((_ASSETS / name).read_text(encoding="utf-8") for name in names)


def _json(content: object) -> str:
    """Safe inside a script element. NaN becomes null."""
    return (
        msgspec.json.encode(content, enc_hook=lambda array: array.tolist()).decode().replace("<", "\\u003c")
    )


def _facts(run: Digest) -> dict[str, dict[str, str]]:
    """The summary's rows, in groups. One that does not apply to this run is empty."""

    def errors(values: list[float]) -> str:
        return "\n".join(figure(value, run.unit) for value in values) * run.controlled

    def share(ticks: int) -> str:
        return f"{100 * ticks / max(run.armed_ticks, 1):.1f} %"

    shaped = any(axis.shaped_ticks for axis in run.axes)
    learns = run.controlled and run.law not in FIXED_LAWS and "learning" in run.settings
    recalled = ", from earlier learning" * bool(run.settings.get("earlier_learning"))
    timing = {
        name: " / ".join(figure(us) for us in (each.percentile(50), each.percentile(99), each.most)) + " µs"
        for name, each in (("Lateness", run.lateness), ("Compute", run.compute))
        if each.most
    }
    return {
        "Run": {
            "Law": run.law * run.controlled,
            "Experiment": ("open loop" if run.law == OPEN_LOOP else run.law) * (not run.controlled),
            "Learning": f"{run.settings.get('learning')}{recalled}" * learns,
            "Rules at the end": str(run.rules) * learns,
            "Started": str(run.settings.get("started", ""))[:19].replace("T", " "),
            "Length": f"{run.duration_s:,.1f} s, {run.ticks:,} ticks",
        },
        "Control": {
            "RMS error": errors([axis.tracking.rms() for axis in run.axes]),
            "RMS error, last quarter": errors([axis.tracking.rms(0.75) for axis in run.axes]),
            "Largest error": errors([axis.tracking.worst for axis in run.axes]),
            "RMS from what was asked for": errors([axis.from_asked.rms() for axis in run.axes]) * shaped,
            "Time at the command limit": share(run.full_ticks),
            "Cut down by the guard": share(run.cut_ticks),
        },
        "Timing": {
            "Clock": "real" if run.settings.get("real_time", True) else "virtual",
            **{f"{name}, median/p99/max": timing.get(name, "") for name in ("Lateness", "Compute")},
            "Missed ticks": f"{run.events.missed_ticks:,}",
            "Lost replies": f"{run.lost_replies:,}",
        },
    }


def _summary(runs: Runs) -> str:
    """A table a group. Several runs have a row each, so that eight still fit on paper."""
    facts, tables = {label: _facts(run) for label, run in runs.items()}, []
    for group, names in next(iter(facts.values())).items():
        lines = [[group, *facts]] + [
            [name, *(each[group][name] for each in facts.values())] for name in names
        ]
        lines = [line for line in lines if any(line[1:])]
        head, *rows = zip(*lines, strict=True) if len(runs) > 1 else [[group, ""], *lines[1:]]
        body = "".join(f"<tr><th>{escape(name)}</th>{_cells('td', cells)}</tr>" for name, *cells in rows)
        tables.append(
            f'<div class="card"><table><tr class="head">{_cells("th", head)}</tr>{body}</table></div>'
        )
    return f'<div class="summary{" several" * (len(runs) > 1)}">{"".join(tables)}</div>'


def _cells(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _events(label: str, run: Digest) -> str:
    rows = "".join(
        f"<tr{' class=fault' * (event.kind == 'fault')}><td>"
        f'<button data-from="{event.time_s}" data-to="{event.end_s}">{event.time_s:,.2f}</button>'
        f"</td><td>{escape(event.text)}</td></tr>"
        for event in sorted(run.events.listed)
    )
    left_out = run.events.left_out
    more = f'<p class="note">{left_out:,} later events are not listed. An export has them all.</p>'
    head = f"<tr class=head><th>Time (s)</th><th>{escape(label) or 'Event'}</th></tr>"
    return f'<div class="card"><table class="events">{head}{rows}</table>{more if left_out else ""}</div>'


def _settings(label: str, run: Digest) -> str:
    others = {name: value for name, value in run.settings.items() if name != "rig_file"}
    texts = (str(run.settings.get("rig_file", "")), msgspec.json.format(msgspec.json.encode(others)).decode())
    blocks = "".join(f"<pre>{escape(text)}</pre>" for text in texts if text)
    return f'<details class="card"><summary>{escape(label)}</summary>{blocks}</details>'
