"""The columns and reason codes that the kernel writes, and the words for them."""

# Columns of the per-bar totals. All are in currency but turnover, which is over the trade's equity.
ACCOUNT = ("equity", "cash", "long", "short", "profit", "interest", "turnover")
EQUITY, CASH, LONG, SHORT, PROFIT, INTEREST, TURNOVER = range(len(ACCOUNT))
# Of a fill: its equity, and the share of its purchases that found no cash. Of a decision's fill, as weights:
# the gross of the book that it asked for, and how far from that book the limits left it.
TRADE_EQUITY, UNFUNDED, ASKED_GROSS, DEVIATION = range(len(ACCOUNT), len(ACCOUNT) + 4)
# The money paid in at the close, and the fund's units after it. They start at 1, and only flows change them,
# so the equity per unit grows by the time-weighted return.
FLOW, UNITS = range(DEVIATION + 1, DEVIATION + 3)
# The commission is the first of the trading costs, and the others follow it.
BORROW, FINANCING, COMMISSION = range(UNITS + 1, UNITS + 4)

# Layers of a detailed ledger's record by bar and asset. Here too the other trading costs follow.
POSITION, AMOUNT, PAID = range(3)

# Columns of the record of a roll's two fills: the size at the value of the contract that is held from the
# close, the equity, and the commission. The other trading costs follow.
ROLLED, ROLL_EQUITY, ROLL_PAID = range(3)

# Layers of the trail that gradients follow: positions before the fill, and the amounts traded. Where an order
# is hindered, the weights asked of the fill. Where shorts pay a fee, positions at the close. In its first
# column, the share of the trade that `cap_turnover` left, or NaN where the other limits had a say.
BEFORE, TRADED, ASKED, CLOSING, SHARE = TRAIL = range(5)

# Kinds of decision: targets for every name; none, but names that left the universe are sold; targets for some
# names, with NaN for the others; and a rule's trades in some names, in place of all open orders. IDLE stands
# for no decision.
REBALANCE, HOLD, ADJUST, TRADE, IDLE = range(5)

# Columns of a rule's terms: the bar of its decision, the cash over equity that it meant to leave if that is
# negative, and the most names that it will hold.
DECIDED, PLANNED_CASH, SLOTS = TERMS = range(3)

# The book's memo: the costs since it was last traded whole, the kind of the last decision that gave orders,
# and the least cash and the most names that open orders may leave. Of flows: the money that waits for its
# orders, the bar on which they are due, and the money that earlier ones left over.
COSTS, LAST_KIND, LEAST_CASH, MOST_NAMES, WAITING, FLOW_DUE, LEFT_OVER = MEMO = range(7)

# Bits of one asset's code on one bar.
BLOCKED, NOT_MEMBER, LEFT_UNIVERSE, NOT_SHORTABLE, CAPPED, ESTIMATED_COST, ESTIMATED_FEE, LOCKED = (
    1 << bit for bit in range(8)
)
ASSET_EVENTS = {
    BLOCKED: ("blocked", "No quote or no volume; the order stands"),
    LOCKED: ("blocked", "The price is at its daily limit; the order stands"),
    NOT_MEMBER: ("not_member", "Not a member, so no position is opened"),
    LEFT_UNIVERSE: ("left_universe", "No longer a member, so it is sold"),
    NOT_SHORTABLE: ("not_shortable", "It cannot be sold short, so no short is opened or enlarged"),
    CAPPED: ("capped", "The order exceeds the participation cap; the rest stands"),
    ESTIMATED_COST: (
        "estimated_cost",
        "Its cost, lot, volume, volatility or price is missing, and estimated",
    ),
    ESTIMATED_FEE: ("estimated_cost", "Its borrow fee is missing, and estimated"),
}

# Bits of the whole book's code on one bar.
GROSS_BOUND = 1
NET_BOUND = 2
POSITION_BOUND = 4
LONG_ONLY_BOUND = 8
TURNOVER_BOUND = 16
RUINED = 128
VOLATILITY_BOUND = 256
PARTICIPATION_BOUND = 512
MINIMUM_TRADE_BOUND = 1024
ACTIVE_POSITION_BOUND = 2048
MARGIN_BOUND = 32768
# A fill left a limit broken: further than it was, by a conflict between limits, or as it had drifted. Or
# it traded more than the turnover limit.
WORSENED = 32
CONFLICT = 64
DRIFTED = 4096
OVERTRADED = 16384
PAST_LIMIT = WORSENED | CONFLICT | DRIFTED | OVERTRADED
# Orders that close a position were cut to keep a limit.
YIELDED = 8192
BOOK_EVENTS = {
    GROSS_BOUND: ("limit", "gross"),
    NET_BOUND: ("limit", "net"),
    POSITION_BOUND: ("limit", "position"),
    ACTIVE_POSITION_BOUND: ("limit", "active.position"),
    LONG_ONLY_BOUND: ("limit", "long_only"),
    TURNOVER_BOUND: ("limit", "turnover"),
    VOLATILITY_BOUND: ("limit", "volatility_target"),
    MARGIN_BOUND: ("limit", "margin"),
    PARTICIPATION_BOUND: ("limit", "participation"),
    MINIMUM_TRADE_BOUND: ("limit", "minimum_trade"),
    RUINED: ("ruin", "Equity is gone, so the run ends"),
}
# The limits on groupings, beta and factors take these in turn.
EXPOSURE_BITS = tuple(1 << bit for bit in range(16, 56))

# The kinds of event that settle a position without a trade.
EXIT_KINDS = ("delisting", "stale_exit", "reopening")
