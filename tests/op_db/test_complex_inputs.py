"""Every operator, given complex tensors, does as PyTorch does: the same answer, or a refusal."""

import pytest

from op_db.cases import entries

pytestmark = pytest.mark.slow
ENTRIES = {entry.full_name: entry for entry in entries()}
