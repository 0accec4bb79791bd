"""Switching the recording of graphs off and on."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import reftorch
from oracle import agree, sample


def test_modes_nest_and_are_restored_after_an_error():
    def program(torch):
        x, seen = sample(torch, 2, grad=True), []
        with pytest.raises(KeyError), torch.no_grad():
            seen.append(x * 2)
            with torch.enable_grad():
                seen.append(x * 2)
                with torch.inference_mode():
                    seen.append(x * 2)
            with torch.set_grad_enabled(True):
                seen.append(x * 2)
            seen.append(x * 2)
            raise KeyError
        return seen, x * 2

    agree(program)


def test_set_grad_enabled_acts_at_once():
    reftorch.set_grad_enabled(False)
    was_enabled = reftorch.is_grad_enabled()
    reftorch.set_grad_enabled(True)
    assert not was_enabled and reftorch.is_grad_enabled()


@pytest.mark.parametrize(
    "text",
    [
        *("no_grad", "no_grad()", "enable_grad", "set_grad_enabled(False)"),
        *("inference_mode", "inference_mode()", "inference_mode(mode=False)"),
    ],
)
def test_decorators(text):
    def program(torch):
        @eval(f"torch.{text}")
        def probe(depth):
            return [*(probe(depth - 1) if depth else []), torch.is_grad_enabled()]

        return torch.is_grad_enabled(), probe(2), torch.is_grad_enabled(), probe.__name__

    agree(program)


def test_a_generator_has_its_mode_only_while_it_runs():
    def program(torch):
        seen = []

        @torch.no_grad()
        def steps():
            try:
                seen.append((yield torch.is_grad_enabled()))
                yield torch.is_grad_enabled()
            except KeyError:
                yield torch.is_grad_enabled()
            finally:
                seen.append(torch.is_grad_enabled())

        generator = steps()
        seen += [next(generator), torch.is_grad_enabled(), generator.send("sent")]
        seen += [generator.throw(KeyError()), generator.close(), torch.is_grad_enabled()]
        return seen

    agree(program)


def test_each_thread_has_its_own_mode():
    with ThreadPoolExecutor(1) as other:
        with reftorch.no_grad():
            assert other.submit(reftorch.is_grad_enabled).result()
        other.submit(reftorch.set_grad_enabled, False).result()
        assert reftorch.is_grad_enabled()
