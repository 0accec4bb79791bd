"""Every operator, given complex tensors, does as PyTorch does: the same answer, or a refusal."""

import itertools

import pytest
import torch as pytorch

from op_db import known_complex
from op_db.cases import Case, complex_cases, entries
from op_db.comparison import difference, outcome

pytestmark = pytest.mark.slow
ENTRIES = {entry.full_name: entry for entry in entries()}
