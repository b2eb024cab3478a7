"""`tune`'s proof of the device's watchdog."""

import pytest

from stiction.hil.faults import Injection
from tests.benchmarks.rigs.fleet import draw_rig
from tests.benchmarks.tuning import wide_rig
from tests.controller.commission.changed_rig import built_in
from tests.controller.commission.tuning_rigs import refused, tuned


def test_with_no_current_to_read_the_watchdog_is_proved_by_the_motion():
    assert "rest as it does" in tuned(built_in(), current=False)[0].watchdog


@pytest.mark.parametrize("current", [True, False])
def test_a_watchdog_that_never_fires_is_refused(current):
    refused(built_in(), "kept driving", Injection(kind="dead-watchdog"), current=current)


def test_a_dead_watchdog_is_not_proved_by_a_pendulum_that_slows_by_itself():
    findings, _ = tuned(draw_rig(10002), Injection(kind="dead-watchdog"), current=False)
    assert findings.watchdog.startswith("NOT PROVED")


def test_a_dead_watchdog_is_found_where_friction_rises_as_the_axis_slows():
    refused(draw_rig(10054), "kept driving", Injection(kind="dead-watchdog"), current=False)


@pytest.mark.parametrize("seed", [1100049, 1100065], ids=["a contact that swings", "backlash"])
def test_a_good_watchdog_is_not_blamed_for_an_axis_that_moves_on_by_itself(seed):
    assert tuned(wide_rig(seed))[0].watchdog.startswith(("proved", "NOT PROVED"))
