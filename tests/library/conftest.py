import pytest

from fastptron import _core


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request):
    """Runs a test once on each instruction set that this CPU offers."""
    _core.use_instruction_set(request.param)
    yield request.param
    _core.use_instruction_set(_core.instruction_sets()[0])
