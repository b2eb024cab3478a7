"""A `Steering` with no rig behind it, which notes what it is asked."""

import numpy as np

from stiction.controller.runtime.rows import ROW, State
from tests.recordings import HOSTILE_NAME

ACTIONS = ("arm", "stop", "reset", "home", "jog", "set")


class StandIn:
    def __init__(self, **status):
        self.now = {
            "rig_name": HOSTILE_NAME,
            "unit": "<b>m</b>",
            "law": "adaptive",
            "axes": 1,
            "period_s": 0.01,
            "travel": (-3.0, 3.0),
            "speed_limit": 25.0,
            "serving": True,
            "speed_mode": False,
            "state": "armed",
            "stopping": False,
            "fault": None,
            "gains": {"kp": 1.23456789, "ki": 2.0, "kd": 0.03, "filter_s": 0.01},
            "learning": "on",
            "learns": True,
            "needs_homing": None,
            "last_position": None,
            "missed_ticks": 0,
        } | status
        self.asked, self.sent_s, self.subscribers, self.ticks = [], [], [], 0
        self.before = lambda action: None

    def __getattr__(self, action):
        if action not in ACTIONS:
            raise AttributeError(action)

        def note(sent_s=None, sender=None, **arguments):
            self.before(action)
            self.sent_s.append(sent_s)
            self.asked.append((action, arguments))

        return note

    def status(self):
        return self.now

    def friction_curve(self):
        speeds = np.linspace(-1, 1, 10)
        return speeds, np.tanh(9 * speeds)

    def subscribe(self, callback):
        self.subscribers.append(callback)
        return lambda: self.subscribers.remove(callback)

    def tick(self, count, state=State.ARMED):
        rows = np.zeros(count, ROW)
        rows["tick"] = np.arange(self.ticks, self.ticks + count)
        rows["time_s"] = rows["tick"] * 0.01
        for name in ("reference", "position", "speed", "error", "command", "feedback", "learned"):
            rows[name] = np.sin(rows["time_s"])[:, np.newaxis] * [1, 2, 3]
        rows["target"], rows["state"] = 2.5, state
        self.ticks += count
        for callback in self.subscribers:
            callback(rows)
        return rows
