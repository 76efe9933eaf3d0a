"""What the kernel reads and writes."""

from typing import NamedTuple

import numpy as np

UNUSED = np.empty((0, 0))
# A grid is bars x assets, with a single row or column along which it does not vary. These are numbers.
ZERO = np.zeros((1, 1))
ONE = np.ones((1, 1))


class Quotes(NamedTuple):
    """The market's arrays. The kernel reads row t on bar t and never a later one."""

    returns: np.ndarray
    """With fills at the open, only the move up to it."""
    session_returns: np.ndarray
    """From open to close. Empty unless fills are at the open."""
    tradable: np.ndarray
    on_holiday: np.ndarray
    """Not tradable, but only until the name's exchange opens."""
    locks: np.ndarray
    """1 where the price allows no purchase, and -1 no sale. Empty if it always allows both."""
    member: np.ndarray
    is_factor: np.ndarray
    funded: np.ndarray
    futures: np.ndarray
    """Their positions among the assets."""
    notional_moves: np.ndarray
    """How a position that is not funded changes when it is left alone."""
    growth: np.ndarray
    """Each price at the bar's fills over the last that its orders can know. Empty if they know them all, and
    one row of ones if they miss only the profit of factors."""
    knows_opens: bool
    """Whether orders know the bar's opening prices. If not, `growth` reaches back to the close before."""
    risk_free: np.ndarray
    years: np.ndarray
    """The calendar time since the bar before."""
    first_exit: np.ndarray
    """The exits of bar t are `first_exit[t]:first_exit[t + 1]`."""
    exit_assets: np.ndarray
    exit_returns: np.ndarray
    provisional: np.ndarray
    """Per exit: a write-off, which the name's next exit settles."""


class Rates(NamedTuple):
    """The flat commission per trade, and the flat fees per year, as decimals."""

    buy: float
    sell: float
    borrow: float
    financing: np.ndarray
    """Per bar, as known at its close."""


class Charge(NamedTuple):
    """One cost of a fill. A size x pays `x * (rate + scale * rates[t, i])`, and at least `minimum`."""

    buy: np.ndarray = ZERO
    sell: np.ndarray = ZERO
    """The rates on purchases and on sales. These are grids, and so are `scale` and `minimum`."""
    rates: np.ndarray = UNUSED
    """Bars x assets."""
    scale: np.ndarray = ONE
    grows: bool = False
    """Whether `rates` are multiplied by the square root of x, in currency."""
    minimum: np.ndarray = ZERO
    prepaid: bool = False
    """Whether `buy` and `sell` are those of `Rates`, which the fill itself pays."""
    per_contract: np.ndarray = ZERO
    """A grid of further rates, on futures counted at the value of the contract held from the close."""


class Targets(NamedTuple):
    """Decisions x assets target weights. `rows[t]` is the one decided on bar t, or -1."""

    rows: np.ndarray
    targets: np.ndarray
    kinds: np.ndarray
    """Per decision: `codes.REBALANCE`, `HOLD`, `ADJUST` or `TRADE`."""
    delay: int


class TradeTerms(NamedTuple):
    """What else a decision says if it is a rule's trades, by its row of `Targets`."""

    terms: np.ndarray
    """Decisions x `codes.TERMS`."""
    origins: np.ndarray
    """Decisions x assets: the weights that the trades started from."""
    queues: np.ndarray
    """Decisions x assets: each purchase's place in the queue for slots, from 1."""
    only_these_limited: bool
    """Whether target weights go without limits."""


class Books(NamedTuple):
    """The state carried from bar to bar, and the record left behind."""

    positions: np.ndarray
    standing: np.ndarray
    """The target weight of each blocked or capped order; NaN for none."""
    goals: np.ndarray
    """The position that each open order for a number of shares is working toward; NaN for none."""
    queue: np.ndarray
    """That of the last trades."""
    withheld: np.ndarray
    """The weight that each order gave up to frozen holdings."""
    written_off: np.ndarray
    """Two rows: each written-off position at its last price, and the gain that was assumed for it."""
    growth: np.ndarray
    """While the book is rewound, the bar's row of `Quotes.growth`. Otherwise 1."""
    set_aside: np.ndarray
    """While it is rewound, the true positions."""
    hedge_profit: np.ndarray
    """One number: what the hedges earn on the bar that opens. They book it after the opening step."""
    memo: np.ndarray
    """The numbers in `codes.MEMO`."""
    totals: np.ndarray
    """Bars x the columns in `codes`. The current bar's row is the running account."""
    asset_codes: np.ndarray
    book_codes: np.ndarray
    past_limits: np.ndarray
    """Bars x 2 x assets: the weights before and after a fill, where its code has `codes.PAST_LIMIT`."""
    exits: np.ndarray
    """Two rows: each exit's position before its return, and the gain booked."""
    rolls: np.ndarray
    """The market's rolls x the old and the new contract x the columns from `codes.ROLLED`."""
    detail: np.ndarray
    """The layers in `codes` x bars x assets; empty when it is not wanted."""
    trail: np.ndarray
    """Rows x the layers of `codes.TRAIL` x assets, or empty. Bar t is in row t modulo their number.

    A book that has one serves only its equity and its gradient, so it keeps no events and no exposures.
    """
