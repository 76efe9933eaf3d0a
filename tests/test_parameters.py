"""What `help` and `inspect.signature` show of strategies and features."""

import inspect
import pydoc
import re
from importlib import import_module
from typing import Annotated

import cloudpickle
import pytest
from pydantic import Field

import btfactor as bf
from btfactor.compute.contents import Contents


class Base(bf.Strategy):
    lookback: Annotated[int, Field(ge=1)] = 252
    """Bars of past returns."""


class Mine(Base):
    """Buys what rose."""

    asset: str
    fraction: "float" = Field(0.1, description="The share on each side.")

    def __call__(self, scores):
        return scores


def test_the_signature_and_help_show_each_parameter_with_its_type_default_and_description():
    assert "lookback: int = 252, asset: str, fraction: float = 0.1)" in str(inspect.signature(Mine))
    shown = " ".join(pydoc.render_doc(Mine, renderer=pydoc.plaintext).replace("|", "").split())
    assert "Buys what rose." in shown
    assert "lookback: int = 252 Bars of past returns. asset: str fraction: float = 0.1 The share on" in shown
    assert str(inspect.signature(Mine(asset="A"))) == "(scores)"


def test_a_constructor_of_the_users_own_is_shown_as_written():
    class Own(Base):
        """Mine."""

        def __init__(self, span=3):
            self.span = span

    assert str(inspect.signature(Own)) == "(span=3)"
    assert Own.__doc__ == "Mine."


def test_a_class_without_source_keeps_its_help_and_its_key_on_the_way_to_a_worker():
    typed = type("Typed", (bf.Strategy,), {"__annotations__": {"bars": int}, "bars": 5, "__doc__": "Hi."})
    before = Contents(typed()).digest
    shown = typed.__doc__
    assert shown.startswith("Hi.") and shown.endswith("bars: int = 5")
    assert Contents(typed()).digest == before
    assert cloudpickle.loads(cloudpickle.dumps(typed)).__doc__ == shown


@pytest.mark.parametrize(
    "folder", ["boosting", "factor_direction", "factor_timing", "momentum", "residual_sharpe", "reversal"]
)
def test_every_parameter_of_a_built_in_is_described(folder):
    module = import_module(f"btfactor.strategies.{folder}")
    for cls in (getattr(module, name) for name in module.__all__):
        described = re.findall(r"^(\w+): .*\n    \S", cls.__doc__, re.MULTILINE)
        assert described == cls.parameter_names()
