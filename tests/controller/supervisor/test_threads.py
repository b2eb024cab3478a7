"""Starting the loop's process from a program with several threads, and failing to start it."""

import contextlib
import importlib
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from subprocess import PIPE

import pytest

import stiction
from stiction.controller.runtime.processes.realtime import is_stopped
from stiction.controller.runtime.processes.worker import Worker
from tests.rigs import eventually, write_rig

# One thread is inside Numba's compiler and another inside an import, as each loop process starts.
PROGRAM = """
import sys, threading, types
from concurrent.futures import ThreadPoolExecutor
from numba.core.compiler_lock import global_compiler_lock
import stiction
from stiction.controller.runtime.processes.process import LoopProcess

def inside(step):
    entered, leave = threading.Event(), threading.Event()
    thread = threading.Thread(target=step, args=(lambda: (entered.set(), leave.wait()),))
    thread.start()
    entered.wait()
    return lambda: (leave.set(), thread.join())

def compiling(pause):
    with global_compiler_lock:
        pause()

def importing(pause):
    sys.pause = pause
    import slow

start, all_there = LoopProcess.__init__, threading.Barrier(4, lambda: ends.append(inside(compiling)))
all_started, ends = threading.Barrier(4, lambda: [end() for end in ends]), [inside(importing)]

def start_amid_them(*arguments):
    all_there.wait()
    start(*arguments)
    all_started.wait()

class Proportional(stiction.Law):
    def step(self, state, signals):
        import slow
        signals.command[0] = signals.reference[0, stiction.NOW] - signals.position[0]

def run(to):
    done = stiction.run("rig.toml", Proportional, f"move:to={to}", 2.0, fast=True)
    return done.fault, round(done["position"][-1])

LoopProcess.__init__ = start_amid_them
with ThreadPoolExecutor(4) as pool:
    print(list(pool.map(run, [-2, -1, 1, 2])))
"""

ENDLESS = """
import os, sys, threading, time, stiction

class Idle(stiction.Law):
    def step(self, state, signals):
        if signals.starting:
            os.write(1, b"%d\\n" % os.getpid())

for _ in range(2):
    threading.Thread(target=stiction.run, args=("rig.toml", Idle, "hold", 100.0)).start()
sys.stdin.readline()
if not os.fork():  # As a pool of workers would, it holds every pipe of the program open.
    print("forked", flush=True)
time.sleep(100)
"""


@contextlib.contextmanager
def program(text):
    write_rig()
    Path("program.py").write_text(text)
    command = [sys.executable, "program.py"]
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True, start_new_session=True) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_four_threads_run_at_once_while_others_compile_and_import():
    Path("slow.py").write_text("import sys\ngetattr(sys, 'pause', int)()\n")
    with program(PROGRAM) as process:
        assert process.communicate(timeout=120)[0] == "[(None, -2), (None, -1), (None, 1), (None, 2)]\n"


OWN_LAW = """
import threading, stiction

COMMAND, LOCK = 0.0, threading.Lock()

class Constant(stiction.Law):
    def step(self, state, signals):
        signals.command[0] = COMMAND

class Locking(stiction.Law):
    def step(self, state, signals):
        with LOCK:
            signals.command[0] = 0.02
"""


def test_a_law_runs_from_a_thread_as_it_is_in_memory(monkeypatch):
    Path("own_law.py").write_text(OWN_LAW)
    monkeypatch.syspath_prepend(Path.cwd())
    module = importlib.import_module("own_law")
    module.COMMAND = 0.01
    with ThreadPoolExecutor(1) as pool:
        for law, command in ((module.Constant, 0.01), (module.Locking, 0.02)):
            run = pool.submit(stiction.run, write_rig(), law, "hold", 0.1, fast=True).result()
            assert run["command"][0] == command


def test_no_loop_outlives_a_program_with_threads():
    with program(ENDLESS) as process:
        loops = [int(process.stdout.readline()) for _ in range(2)]
        print(file=process.stdin, flush=True)
        assert process.stdout.readline() == "forked\n"
        process.kill()
        eventually(lambda: all(map(is_stopped, loops)), 10.0)


def test_an_exception_in_the_starting_loop_process_reaches_the_caller():
    class Broken(Worker):
        def serve(self, pipe):
            raise OSError("No signals here")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stiction.controller.runtime.processes.process.Worker", Broken)
        with pytest.raises(RuntimeError, match="OSError: No signals here"):
            stiction.run(write_rig(), fast=True)
