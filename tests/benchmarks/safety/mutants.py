"""Breaks the guard in one small way at a time, to show that its tests notice.

    python -m tests.benchmarks.safety.mutants [WORD]...

The kernels run as plain Python and are changed in memory only. WORD picks mutants by their description.
"""

import ast
import copy
import importlib
import inspect
import os
import signal
import sys
import time
import warnings
from pathlib import Path

import pytest

from tests.benchmarks.safety.survivors import explain

GUARD = "stiction.controller.runtime.guard"
MODULES = (
    "checks",
    "position_tracker",
    "stopping",
    "observer",
    "predictor",
    "reversal",
    "limiter",
    "working_range",
)
# The tests of ordinary use and of whole rigs with absolute sensors need the compiled loop.
TESTS = [
    file
    for file in sorted(Path(__file__).parents[2].glob("controller/runtime/guard/test_*.py"))
    if file.name not in ("test_ordinary_use.py", "test_sensor.py")
]
PATIENCE_S = 1

SWAPS = {
    ast.Add: [ast.Sub],
    ast.Sub: [ast.Add],
    ast.Mult: [ast.Div],
    ast.Div: [ast.Mult],
    ast.And: [ast.Or],
    ast.Or: [ast.And],
    ast.BitAnd: [ast.BitOr],
    ast.BitOr: [ast.BitAnd],
    ast.Eq: [ast.NotEq],
    ast.NotEq: [ast.Eq],
    ast.Lt: [ast.GtE, ast.LtE],
    ast.LtE: [ast.Gt, ast.Lt],
    ast.Gt: [ast.LtE, ast.GtE],
    ast.GtE: [ast.Lt, ast.Gt],
}


def variants(node):
    """Nodes that could stand in the place of `node`."""

    def changed(**fields):
        twin = copy.copy(node)
        vars(twin).update(fields)
        return twin

    match node:
        case ast.BinOp(op=op) | ast.BoolOp(op=op) | ast.AugAssign(op=op):
            yield from (changed(op=other()) for other in SWAPS.get(type(op), ()))
        case ast.Compare(ops=ops):
            for place, op in enumerate(ops):
                for other in SWAPS.get(type(op), ()):
                    yield changed(ops=[*ops[:place], other(), *ops[place + 1 :]])
        case ast.UnaryOp(operand=inner) | ast.Call(func=ast.Name(id="abs"), args=[inner]):
            yield inner
        case ast.Call(func=ast.Name(id="min" | "max"), args=args):
            yield from args
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield ast.Constant(value * 2 or type(value)(1))
        case ast.Expr(value=ast.Call()) | ast.Assign(targets=[ast.Attribute() | ast.Subscript(), *_]):
            yield ast.Pass()


def edits(tree):
    """Applies each mutation of `tree` in turn, and describes it while it is in force."""
    code = tree.body if isinstance(tree, ast.FunctionDef) else [tree]  # Without its annotations.
    for parent in [tree, *(node for line in code for node in ast.walk(line) if node is not tree)]:
        for name, value in ast.iter_fields(parent):
            if name == "returns":
                continue
            holder = value if isinstance(value, list) else vars(parent)
            for key in range(len(value)) if isinstance(value, list) else [name]:
                node = holder[key]
                for other in variants(node):
                    shown = parent if isinstance(node, ast.Constant) and not hasattr(parent, "body") else node
                    before = ast.unparse(shown)
                    holder[key] = other
                    yield f"{before} -> {ast.unparse(other if shown is node else shown)}"
                    holder[key] = node


def mutants(modules):
    """Puts each mutant in place in every module that has imported its original.

    Yields the original function's code, which is None for a constant, and the mutant's description.
    """
    for module in modules[: len(MODULES)]:
        for top in ast.parse(inspect.getsource(module)).body:
            constant = isinstance(top, ast.Assign) and isinstance(top.value, ast.Constant | ast.Tuple)
            if not (constant or isinstance(top, ast.FunctionDef)):
                continue
            names = ast.unparse(top.targets[0]).strip("()").split(", ") if constant else [top.name]
            originals = {name: getattr(module, name) for name in names}
            users = {
                name: [user for user in modules if getattr(user, name, None) is original]
                for name, original in originals.items()
            }
            code = None if constant else originals[top.name].__code__
            for edit in edits(top):
                made = dict(vars(module))
                exec(compile(ast.fix_missing_locations(ast.Module([top], [])), module.__file__, "exec"), made)
                for name in names:
                    install(users[name], name, made[name] if constant else made[name].__code__)
                yield code, f"{', '.join(names)}: {edit}"
            for name, original in originals.items():
                install(users[name], name, original if constant else code)


def install(users, name, value):
    for user in users:
        if inspect.iscode(value):
            getattr(user, name).__code__ = value
        else:
            setattr(user, name, value)


def fails(item):
    signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE_S)
    try:
        item.obj(**(item.callspec.params if hasattr(item, "callspec") else {}))
    except (Exception, pytest.fail.Exception):
        return True
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return False


def hang(*_):
    raise TimeoutError


def profile(item):
    """The time that the test takes with no mutant, and the code that it reaches."""
    reached, began_s = set(), time.process_time()
    sys.settrace(lambda frame, *_: reached.add(frame.f_code))
    failed = fails(item)
    sys.settrace(None)
    if failed:
        pytest.exit(f"{item.name} fails with no mutant.", 1)
    return time.process_time() - began_s, reached


class Run:
    """Takes the collected tests from pytest, and calls them itself."""

    unexplained = None

    def pytest_runtestloop(self, session):
        signal.signal(signal.SIGVTALRM, hang)
        warnings.simplefilter("ignore")
        profiles = {item: profile(item) for item in session.items}
        items, count, survivors = sorted(profiles, key=lambda item: profiles[item][0]), 0, []
        names = [*(f"{GUARD}.{name}" for name in MODULES), "stiction.controller.runtime.plan"]
        for code, mutant in mutants([importlib.import_module(name) for name in names]):
            if not any(word in mutant for word in sys.argv[1:] or [""]):
                continue
            count += 1
            reaching = (item for item in items if code is None or code in profiles[item][1])
            if killer := next(filter(fails, reaching), None):
                # What killed one mutant is likely to kill its neighbour.
                items.insert(0, items.pop(items.index(killer)))
            else:
                survivors.append(mutant)
                print(f"{mutant}\n    {explain(mutant) or 'UNEXPLAINED'}", flush=True)
        self.unexplained = [mutant for mutant in survivors if not explain(mutant)]
        print(f"{count} mutants, {len(survivors)} survive, {len(self.unexplained)} unexplained (target 0)")
        return True


if __name__ == "__main__":
    os.environ["NUMBA_DISABLE_JIT"] = "1"
    run = Run()
    pytest.main(["-q", "-s", "--assert=plain", "--no-summary", *map(str, TESTS)], [run])
    sys.exit(run.unexplained != [])
