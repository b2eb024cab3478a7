"""A rig's status as the steering commands print it."""

from typing import Any

from stiction.controller.console.text.lines import labelled


def status_text(status: dict[str, Any]) -> str:
    lines = {
        "rig": status["rig_name"],
        "state": "stopping" if status["stopping"] else status["state"],
        "fault": status["fault"],
        "watchdog": status.get("watchdog"),
        "tuning": status.get("needs_tuning"),
        "sensor": status.get("sensor"),
        "origin": status.get("needs_homing"),
        "law": status["law"] and f"{status['law']}, learning {status['learning']}, {status['rules']} rules",
        "position": ", ".join(f"{round(value, 12):z.6g}" for value in status["position"])
        + f" {status['unit']}",
        "command": ", ".join(f"{value:.3f}" for value in status["command"]),
        "gains": ", ".join(f"{name}={value:.4g}" for name, value in status["gains"].items()),
        "ticks": f"{status['ticks']}, {status['missed_ticks']} missed",
        "scope": status["scope"],
    }
    return labelled(lines)
