"""Inputs that are easy to get wrong, with their right values written out.

Each test runs under PyTorch too, which holds the written values to it.
"""

import pytest
import torch as pytorch

import reftorch


@pytest.fixture(params=[reftorch, pytorch], ids=["reftorch", "pytorch"])
def torch(request):
    return request.param
