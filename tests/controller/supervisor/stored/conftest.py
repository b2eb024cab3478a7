"""A device's rig file whose motor is simulated on the virtual clock, and the command line in this process."""

from pathlib import Path

import pytest
from click.testing import CliRunner
from msgspec.structs import replace

from stiction.controller.console.main import main
from stiction.controller.runtime.clock import VirtualClock
from stiction.controller.supervisor import session
from stiction.controller.supervisor.assemble import open_loop
from stiction.controller.supervisor.rigfile import load_rig
from stiction.controller.supervisor.stored.tuning import load_tuning, save_tuning
from stiction.hil.scenario import parse_fault
from stiction.hil.shim import Shim
from stiction.sim.plants import make_plant
from tests.rigs import COUNTS_PER_UNIT, write_rig


class Machine:
    """The gearmotor behind `rig.toml`. Each command finds it afresh, with `faults` and `changes`."""

    def __init__(self):
        self.faults, self.changes = [], ()
        self.write()

    def write(self, limits="", travel="[-6.0, 6.0]"):
        rig = Path(write_rig(driver="serial", port="no-port", limits=limits, gains=False, more=""))
        rig.write_text(rig.read_text().replace("[-6.0, 6.0]", travel))

    def install(self, monkeypatch):
        """From now on every session opens this machine, on the virtual clock."""
        monkeypatch.setattr(session, "RealClock", VirtualClock)
        monkeypatch.setattr(session, "Opener", self.opener)
        return self

    def tuned(self):
        """As release 0.1.0 left it: a tuning, and no verdict."""
        save_tuning(load_rig("rig.toml"), load_tuning(load_rig("gearmotor")))
        return self

    def opener(self, rig_file, clock, *_):
        sim = replace(load_rig("gearmotor").sim, changes=tuple(self.changes))
        faults = list(map(parse_fault, self.faults))

        def open_shim(channel):
            shim = Shim(make_plant(sim, COUNTS_PER_UNIT, 0), rig_file.rig.period_s, clock.now_s, faults, 0)
            return open_loop(rig_file, shim, clock, channel)

        return open_shim

    def __call__(self, command, *arguments, status=0, answer=None, rig="rig.toml"):
        result = CliRunner().invoke(
            main, [command, rig, *map(str, arguments)], answer, catch_exceptions=False
        )
        assert result.exit_code == status, result.output
        return result.output


@pytest.fixture
def machine(monkeypatch):
    return Machine().install(monkeypatch)
