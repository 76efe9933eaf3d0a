import re
from pathlib import Path

STRATEGIES = Path(__file__).parents[1] / "strategies"
# The modules that the manual offers to users.
PUBLIC = {"analysis.forecasts", "analysis.inference", "compiled", "features", "learn"}


def test_the_built_in_strategies_use_only_what_users_can():
    code = "\n".join(path.read_text() for path in STRATEGIES.rglob("*.py"))
    imported = set(re.findall(r"^\s*(?:from|import) btfactor\.(?!strategies)([\w.]+)", code, re.MULTILINE))
    assert imported and imported <= PUBLIC
