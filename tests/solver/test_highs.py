import subprocess
import sys

_CHATTY_SOLVE = """
import ctypes, math, scipy.optimize
from rebalance.solver.milp.program import Program

def milp(*arguments, solve=scipy.optimize.milp, **keywords):
    ctypes.CDLL(None).puts(b"HighsMipSolverData::transformNewIntegerFeasibleSolution")
    return solve(*arguments, **keywords)

scipy.optimize.milp, program = milp, Program()
program.require([(program.variable(5, gain=1), 1)], most=3)
print(program.solve(math.inf).gain)
"""


def test_what_highs_prints_from_c_stays_out_of_the_report():
    command = [sys.executable, "-c", _CHATTY_SOLVE]
    assert subprocess.run(command, env={}, capture_output=True, check=True).stdout == b"3\n"
