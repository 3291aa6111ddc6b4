"""Running a function as machine code and in Python, on the same arguments."""

import copy
import warnings

import numpy as np

from worldwright.compiler.comparing import difference
from worldwright.compiler.intrinsics import root
from worldwright.compiler.program import Program, Root, is_mendable
from worldwright.compiler.rows import Rows

TRUSTED_BY_COMPILER = True


def call(outputs, row, action):
    root().result = root().function(*root().arguments)


class Left:
    """Stands for the result of a call that was handed to the interpreter."""

    def __init__(self, why):
        self.why = why

    def __repr__(self):
        return f"Left({self.why})"


def compiled_runs(function, cases, needed=()):
    """For each tuple of arguments, the root after the call, or `Left`. One build serves them all."""
    roots = [Root(function=function, arguments=copy.deepcopy(case)) for case in cases]

    def observe(solver):
        solver.observer.constant(function)
        for each in roots:
            solver.observer.state(each)

    program = Program(call, (), observe, needed, cached=False)
    rows, results = Rows(program, 1), []
    for each in roots:
        rows.load(0, program.heap.pack(each)[0])
        status = rows.advance(0, np.zeros(1, np.int64))
        results.append(Left(program.explained(status)) if status else program.heap.unpack(rows.image(0), Root))
    more = {x.why.reason for x in results if isinstance(x, Left) and is_mendable(x.why)} - set(needed)
    return compiled_runs(function, cases, {*needed, *more}) if more else results


def disagreements(function, cases, may_leave=False, tolerance=0.0):
    """How the results, the arguments afterwards and the global generators differ from Python's."""
    found = []
    for case, got in zip(cases, compiled_runs(function, cases), strict=True):
        wanted = Root(function=function, arguments=copy.deepcopy(case))
        try:
            with wanted.active(), warnings.catch_warnings(), np.errstate(all="ignore"):
                warnings.simplefilter("ignore")
                wanted.result = function(*wanted.arguments)
        except Exception as error:
            found += [] if isinstance(got, Left) else [f"{case!r:.90}: Python raises {error!r}, but got {got.result!r}"]
            continue
        if isinstance(got, Left):
            found += [] if may_leave and case is not cases[0] else [f"{case!r:.90}: {got}"]
        elif where := difference(wanted, got, tolerance):
            found.append(f"{case!r:.90}: {where}")
    return found
