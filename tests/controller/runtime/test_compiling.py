import os
import sys

from stiction.controller.runtime.compiling import compiling_beside
from stiction.kernel import kernel
from tests.deploy.scratch import CHECKOUT, run
from tests.rigs import started

QUICK = ("--fast", "--duration", 0.1, "--law", "pid")

# In a new process, where no earlier test has loaded a kernel. Loading one takes the same lock as compiling.
PROGRAM = """
from numba.core.event import install_recorder
from stiction.controller.laws.adaptive.law import Adaptive
from stiction.controller.runtime.guard.faults import Fault
from stiction.controller.runtime.reference.path import Path
from stiction.controller.runtime.rows import Change, State
from tests.rigs import gearmotor_loop, pid_job

loop, states = gearmotor_loop(), []
changes = [(Change.ARM,), (Change.SET_POINT, [1.0]), (Change.JOG, [-1.0, 0.3]), (Change.STOP,), (Change.ARM,)]

def between():
    states.append(State(loop.core["state"]).name)
    loop.channel.post(*changes.pop(0)) if changes else loop.interrupt(Fault.INTERRUPTED)

with install_recorder("numba:compiler_lock") as preparing:
    loop.prepare(pid_job(Path(), None, Adaptive, serving=True))
with install_recorder("numba:compiler_lock") as running:
    loop.execute(between)
print(bool(preparing.buffer), bool(running.buffer), *states)
"""


def test_nothing_is_compiled_or_loaded_once_the_loop_ticks():
    said = run(sys.executable, "-c", PROGRAM, cwd=CHECKOUT)
    assert said == "True False DISARMED ARMED ARMED ARMED DISARMED ARMED\n"


def test_a_second_process_helps_only_when_something_has_to_be_compiled(tmp_path):
    note, double = tmp_path / "helpers", kernel(lambda value: 2 * value)

    def work():
        with note.open("a") as file:
            print(os.getpid(), file=file)

    for _ in range(2):
        with compiling_beside(work):
            assert double(2) == 4
    (helper,) = note.read_text().split()
    assert int(helper) != os.getpid()


def ended(*arguments):
    with started(*arguments) as process:
        return process.communicate()[1]


def test_a_run_says_at_once_that_it_compiles_and_a_later_one_does_not(tmp_path):
    ended("run", "gearmotor", *QUICK)
    assert "Compiling" not in ended("run", "gearmotor", *QUICK)
    with started("run", "gearmotor", *QUICK, env=os.environ | {"XDG_CACHE_HOME": str(tmp_path)}) as cold:
        assert cold.stderr.readline().startswith("Compiling the control code")
        assert cold.poll() is None
