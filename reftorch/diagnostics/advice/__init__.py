"""Explaining a failed call: its operands lined up, and a fix where the facts point to one.

Operators only raise. The advisers here look at the arguments afterwards, so none of this slows
or clutters a call that works. Code between backticks that starts with an operand's name is a
promise: putting it in that operand's place makes the call succeed.
"""

from reftorch.diagnostics.advice import layers, losses, operands, products, shapes  # noqa: F401
from reftorch.diagnostics.advice.call import explain_call
from reftorch.dispatch.failures import EXPLAINERS

EXPLAINERS.append(explain_call)
