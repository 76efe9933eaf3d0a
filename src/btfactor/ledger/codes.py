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
    "cost_spread",
    "cost_tax",
    "cost_impact",
    "trade_equity",
)
EQUITY, CASH, LONG, SHORT, PROFIT, INTEREST, TURNOVER, TRADING, BORROW, FINANCING = range(10)
SPREAD, TAX, IMPACT, TRADE_EQUITY = range(10, len(TOTALS))

# Layers of a detailed ledger's record by bar and asset. The last three exist only with frictions.
DETAIL = ("position", "amount", "commission", "spread", "tax", "impact")
POSITION, AMOUNT, PAID_COMMISSION, PAID_SPREAD, PAID_TAX, PAID_IMPACT = range(len(DETAIL))

# Bits of one asset's code on one bar.
BLOCKED, NOT_MEMBER, LEFT_UNIVERSE, NOT_SHORTABLE, CAPPED, ESTIMATED_COST, ESTIMATED_FEE = (
    1 << bit for bit in range(7)
)
ASSET_EVENTS = {
    BLOCKED: ("blocked", "No quote or no volume; the order stands"),
    NOT_MEMBER: ("not_member", "Not a member, so no position is opened"),
    LEFT_UNIVERSE: ("left_universe", "No longer a member, so it is sold"),
    NOT_SHORTABLE: ("not_shortable", "It cannot be sold short, so no short is opened or enlarged"),
    CAPPED: ("capped", "The order exceeds the participation cap; the rest stands"),
    ESTIMATED_COST: ("estimated_cost", "Its spread, volume, volatility or price is missing, and estimated"),
    ESTIMATED_FEE: ("estimated_cost", "Its borrow fee is missing, and estimated"),
}

# Bits of the whole book's code on one bar.
GROSS_BOUND, NET_BOUND, POSITION_BOUND, LONG_ONLY_BOUND, TURNOVER_BOUND = 1, 2, 4, 8, 16
RISK_BREACHED, TURNOVER_BREACHED, RUINED = 32, 64, 128
VOLATILITY_BOUND, PARTICIPATION_BOUND, MINIMUM_TRADE_BOUND = 256, 512, 1024
BOOK_EVENTS = {
    GROSS_BOUND: ("limit", "gross"),
    NET_BOUND: ("limit", "net"),
    POSITION_BOUND: ("limit", "position"),
    LONG_ONLY_BOUND: ("limit", "long_only"),
    TURNOVER_BOUND: ("limit", "turnover"),
    VOLATILITY_BOUND: ("limit", "volatility_target"),
    PARTICIPATION_BOUND: ("limit", "participation"),
    MINIMUM_TRADE_BOUND: ("limit", "minimum_trade"),
    RISK_BREACHED: ("limit_breach", "The names that could be traded cannot meet every risk limit"),
    TURNOVER_BREACHED: ("limit_breach", "Risk limits or forced sales need more turnover than its cap"),
    RUINED: ("ruin", "Equity is gone, so the run ends"),
}
# The limits on groupings, beta and factors take these in turn.
EXPOSURE_BITS = tuple(1 << bit for bit in range(16, 56))

# The kinds of event that close a position without a trade.
EXIT_KINDS = ("delisting", "stale_exit")
