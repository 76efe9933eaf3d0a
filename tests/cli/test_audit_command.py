import pytest

from btfactor.cli import main

PEEKING = """
import btfactor as bf

kept = {}

class Peeking(bf.Strategy):
    bars: int = 1

    def signals(self, history):
        kept["return"] = history["return"].shift(-self.bars)
        return {}

    def decide(self, view):
        return bf.long_short(kept["return"].to_numpy()[view.bar, : len(view.assets)], where=view.universe)
"""


@pytest.mark.parametrize(("bars", "status", "headline"), [(1, 1, "LEAK FOUND"), (0, 0, "no leak found")])
def test_the_exit_status_tells_a_leak(tmp_path, capsys, bars, status, headline):
    (tmp_path / "peeking.py").write_text(PEEKING)
    config = tmp_path / "mine.yaml"
    config.write_text(
        "name: mine\ndata: {synthetic: {assets: 20, years: 5, frequency: monthly, gaps: false}}\n"
        "strategy: {class: ./peeking.py}\n"
    )
    with pytest.raises(SystemExit) as stopped:
        main(["audit", str(config), "--set", f"strategy.bars={bars}", "--cuts", "1"])
    assert stopped.value.code == status
    assert capsys.readouterr().out.startswith(f"mine: {headline}, ")
