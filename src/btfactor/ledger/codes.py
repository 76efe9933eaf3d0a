"""The columns and reason codes that the kernel writes, and the words for them."""

# Columns of the per-bar totals. All are in currency but turnover, which is over the trade's equity.
TOTALS = (
    "equity",
    "cash",
    "long",
    "short",
    "profit",
    "interest",
    "turnover",
    "cost_trading",
    "cost_borrow",
    "cost_financing",
)
EQUITY, CASH, LONG, SHORT, PROFIT, INTEREST, TURNOVER, TRADING, BORROW, FINANCING = range(len(TOTALS))

# Bits of one asset's code on one bar.
BLOCKED, NOT_MEMBER, LEFT_UNIVERSE = 1, 2, 4
ASSET_EVENTS = {
    BLOCKED: ("blocked", "No quote or no volume; the order stands"),
    NOT_MEMBER: ("not_member", "Not a member, so no position is opened"),
    LEFT_UNIVERSE: ("left_universe", "No longer a member, so it is sold"),
}

# Bits of the whole book's code on one bar.
GROSS_BOUND, NET_BOUND, POSITION_BOUND, LONG_ONLY_BOUND, TURNOVER_BOUND = 1, 2, 4, 8, 16
RISK_BREACHED, TURNOVER_BREACHED, RUINED = 32, 64, 128
BOOK_EVENTS = {
    GROSS_BOUND: ("limit", "gross"),
    NET_BOUND: ("limit", "net"),
    POSITION_BOUND: ("limit", "position"),
    LONG_ONLY_BOUND: ("limit", "long_only"),
    TURNOVER_BOUND: ("limit", "turnover"),
    RISK_BREACHED: ("limit_breach", "The names that could be traded cannot meet every risk limit"),
    TURNOVER_BREACHED: ("limit_breach", "Risk limits or forced sales need more turnover than its cap"),
    RUINED: ("ruin", "Equity is gone, so the run ends"),
}
