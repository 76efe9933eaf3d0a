"""What a table can be used for, and what each use needs from it."""

from dataclasses import dataclass

from btfactor.data.files.parsing.cells import is_date
from btfactor.data.files.parsing.sheets import Sheet
from btfactor.data.vendors.layouts import ACTIONS, PRICES, key, spellings


@dataclass(frozen=True)
class Role:
    topic: str
    """Its vocabulary in layouts.yaml."""
    keys: tuple[str, ...]
    """Columns that it must have."""
    values: tuple[str, ...] = ()
    """The columns that may hold its values, best first."""
    keeps_others: bool = False
    dated_when_known: bool = False
    """Whether it may say when each row became known, as `available_at`."""
    dates_periods: bool = True
    """Whether a date may stand for a period, such as a month by its first day."""


ROLES = {
    "returns": Role("bars", ("date",), ("return",), keeps_others=True),
    "prices": Role("bars", ("date",), PRICES, keeps_others=True),
    "benchmark": Role("bars", ("date",), ("adj_close", "return", "price", "close")),
    "factors": Role("bars", ("date",), ("return",)),
    "risk_free": Role("risk_free", ("date",), ("risk_free",)),
    "signals": Role("keys", ("date",), keeps_others=True, dated_when_known=True),
    "fields": Role("bars", ("date",), keeps_others=True, dated_when_known=True),
    "actions": Role("bars", ("date",), dates_periods=False),
    "weights": Role("weights", ("date",), ("weight",), dated_when_known=True),
    "benchmark_weights": Role("weights", ("date",), ("weight",), dated_when_known=True),
    "universe": Role("universe", (), keeps_others=True, dated_when_known=True),
    "groups": Role("groups", ("asset",), keeps_others=True, dates_periods=False),
    "instruments": Role("keys", ("asset",), keeps_others=True),
    "holdings": Role("holdings", ("asset",), keeps_others=True, dates_periods=False),
    "flows": Role("flows", ("date", "amount"), keeps_others=True, dates_periods=False),
    "contracts": Role(
        "contracts", ("date", "asset", "contract", "close"), keeps_others=True, dates_periods=False
    ),
    "rolls": Role("contracts", ("date", "asset", "contract"), dates_periods=False),
    "delistings": Role("delistings", ("asset", "date"), dates_periods=False),
    "fundamentals": Role("fundamentals", ("asset", "period_end"), keeps_others=True),
}
# A row of these tells of a moment, where a bar tells of a period.
LISTS = ("weights", "benchmark_weights", "universe")
SNAPSHOTS = ("signals", *LISTS)
# These refuse an `available_at`, since nothing would wait for it.
KNOWN_ON_THEIR_DATES = ("returns", "prices", "benchmark", "factors", "risk_free", "weights", "contracts")
# These refuse `unit: percent`, since nothing would apply it.
WITHOUT_UNIT = ("instruments", "fundamentals", "actions", "contracts", "flows")


def guess_role(sheet: Sheet) -> str | None:
    """What a header says its table is for; `None` if only the values can tell."""
    keys = set(map(key, sheet.header))
    layout = sheet.layout

    def has(topic: str, *names: str) -> bool:
        return bool(keys & spellings(topic, *names))

    dated = has("keys", "date") or has("hints", "date") or is_date(str(sheet.cells[0][0].as_py()))
    signs = [
        ("contracts", has("contracts", "contract") and has("contracts", "close") and dated),
        ("rolls", has("contracts", "contract") and dated and len(keys) == 3),
        ("delistings", has("bars", "delisting_return") and not has("bars", "return")),
        (layout.holds, layout.holds),
        ("returns", has("bars", "return") and not has("bars", "adj_close")),
        ("weights", has("weights", "weight") and (dated or sheet.as_of)),
        ("prices", has("bars", *PRICES) and dated),
        ("fundamentals", has("fundamentals", "period_end")),
        ("universe", has("universe", "start", "members")),
        ("actions", has("bars", *ACTIONS)),
        ("holdings", has("holdings", "shares", "amount", "weight") and not dated),
        ("instruments", has("keys", "asset") and not dated and keys & {"multiplier", "calendar", "currency"}),
        ("groups", has("keys", "asset") and not dated and not has("signals", "available_at")),
        ("signals", has("keys", "asset")),
    ]
    return next((role for role, found in signs if found), None)
