"""The differentiable book: its returns against a replay, and its gradients against finite differences."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from global_markets import world

import btfactor as bf
from btfactor.learn import Book

BARS = 130
ASSETS = 9
# From here on, orders are worked out at the close before their fill.
STAGGERED_SEED = 100


class Probe(bf.Strategy):
    """Hands the view of its one fit to the test."""

    def fit(self, view):
        raise Reached(view)

    def decide(self, view):
        return None


class Reached(BaseException):
    pass


def fit_view(market, train=25, at=-2, **terms):
    terms = {"rebalance": "daily", "walk_forward": {"train": train}, **terms}
    with pytest.raises(Reached) as reached:
        bf.backtest(Probe(), market, start=market.dates[at], jobs=1, cache=False, **terms)
    return reached.value.args[0]


def rough_market(seed):
    """In its last weeks: halts, bars without volume, leavers, a delisting, a write-off and its reopening."""
    random = np.random.default_rng(seed)
    dates = pd.bdate_range("2020-01-01", periods=BARS)
    names = list("ABCDEFGHI")
    shape = BARS, ASSETS

    def table(values):
        return pd.DataFrame(values, dates, names)

    prices = 50 * np.cumprod(1 + random.normal(0, 0.03, shape), axis=0)
    prices[1:][random.random((BARS - 1, ASSETS)) < 0.06] = np.nan
    prices[44:120, 0] = np.nan
    prices[118:, 1] = np.nan
    member = np.ones(shape, bool)
    member[random.integers(108, 125) :, 2] = False
    member[: random.integers(105, 115), 3] = False
    fields = {
        "close": prices,
        "open": prices * random.lognormal(0, 0.01, shape),
        "traded_value": random.lognormal(15, 1, shape) * (random.random(shape) > 0.05),
        "half_spread": random.lognormal(-6, 0.5, shape),
        "borrow_bps_per_year": random.lognormal(6, 1, shape),
        "shortable": (random.random(shape) < 0.8).astype(float),
    }
    return bf.Market.from_prices(
        table(prices),
        universe=table(member),
        fields={name: table(np.where(np.isnan(prices), np.nan, each)) for name, each in fields.items()},
        factors=pd.DataFrame({"SMB": random.normal(0, 0.01, BARS)}, dates),
        groups=pd.Series(list("xxxyyyzzz"), names),
        delistings=pd.DataFrame({"asset": ["B"], "date": [dates[118]], "return": [-0.3]}),
        benchmark="equal_weight",
        risk_free=0.05,
    )


def generated_terms(random):
    """Any mix of the schedules, costs and limits that the book models."""
    costs = {
        "buy_bps": 20,
        "sell_bps": 35,
        "per_share": 0.05,
        "minimum_commission": 100,
        "sales_tax_bps": 10,
        "half_spread_bps": 15,
        "quoted_spreads": True,
        "impact": 1,
        "borrow_bps_per_year": 500,
        "quoted_borrow": True,
        "financing_bps_per_year": 300,
    }
    lowest = random.uniform(0, 0.6)
    limits = {
        "gross": random.uniform(0.9, 2),
        "position": random.uniform(0.2, 0.4),
        "turnover": random.uniform(0.2, 1.5),
        "net": (lowest, lowest + random.choice([0, 0.2])),
        "long_only": random.random() < 0.4,
        "no_short": ["E"],
        "shortable_only": True,
        "daily_move": 0.04,
    }
    rare = {"groups": {"sector": 0.4}, "beta": 0.6, "factors": {"SMB": 0.3}, "active": {"position": 0.3}}
    delay = int(random.integers(3))
    if lowest < 0.2:
        varying = ("sell_bps", "per_share", "minimum_commission", "impact", "borrow_bps_per_year")
        costs |= {name: f"{costs[name]} * (0.5 + rank(close))" for name in varying}
        costs["financing_bps_per_year"] = "300 + 5000 * abs(coalesce(universe_mean(ret), 0))"
    return {
        "costs": {name: value for name, value in costs.items() if random.random() < 0.5},
        "limits": {name: value for name, value in limits.items() if random.random() < 0.5}
        | {name: value for name, value in rare.items() if random.random() < 0.15},
        "delay": delay,
        "fill": "open" if delay and random.random() < 0.3 else "close",
        "rebalance": int(random.choice([1, 1, 3])),
        "stale_exit_return": -0.2,
    }


def generated(seed, train):
    random = np.random.default_rng(seed)
    market = rough_market(seed)
    terms = generated_terms(random)
    if seed >= STAGGERED_SEED:
        market = market.replace(clock=replace(market.clock, staggered=True))
        terms["delay"] = terms["delay"] or 1
    view = fit_view(market, train, **terms)
    book = Book(view)
    weights = torch.tensor(random.normal(0.05, 0.2, (len(book), len(view.assets))), requires_grad=True)
    return market, terms, view, book, weights


def test_a_book_trains_from_cash_whatever_the_run_opens_with_or_is_paid():
    market = rough_market(0)
    account = {"initial": {"D": {"weight": 0.5}}, "flows": {"every": 1, "amount": 1e5}}
    books = [Book(fit_view(market, costs={"trade_bps": 20}, **terms)) for terms in ({}, account)]
    weights = torch.full((len(books[0]), len(market.assets)), 0.1)
    assert torch.equal(*(book.returns(weights) for book in books))


def replayed(market, view, book, weights, **terms):
    table = pd.DataFrame(weights.detach().numpy(), view.dates[book.bars], view.assets)
    return bf.replay(table, market, start=table.index[0], **terms)


@pytest.mark.parametrize("seed", [*range(24), *range(STAGGERED_SEED, STAGGERED_SEED + 4)])
def test_its_returns_are_the_ledgers(seed):
    market, terms, view, book, weights = generated(seed, train=60)
    del terms["rebalance"]
    equity = replayed(market, view, book, weights, **terms).equity
    expected = equity.pct_change()[book.dates]
    assert len(expected) > 40
    assert book.returns(weights).detach().numpy() == pytest.approx(expected.to_numpy(), abs=1e-12)


@pytest.mark.parametrize("seed", [*range(36), *range(STAGGERED_SEED, STAGGERED_SEED + 12)])
def test_its_gradients_are_the_finite_differences(seed):
    *_, book, weights = generated(seed, train=22)
    mix = torch.tensor(np.random.default_rng(seed).standard_normal(len(book.dates)))
    assert torch.autograd.gradcheck(lambda each: book.returns(each) @ mix, weights, atol=1e-7, rtol=1e-5)


def calm_market(assets, late=0):
    """Every name trades on every bar, but for `late` more that list on the last."""
    returns = np.random.default_rng(0).normal(0, 0.02, (400, 16)).T[:, : assets + late]
    prices = pd.DataFrame(np.cumprod(1 + returns, axis=0), pd.bdate_range("2020-01-01", periods=16))
    prices.iloc[:-1, assets:] = np.nan
    return bf.Market.from_prices(prices.rename(columns="S{:03}".format), risk_free=0.05)


CALM_LIMITS = [{}, {"turnover": 0.3}, {"turnover": 1.3}, {"turnover": 0.5, "position": 0.4}]


@pytest.mark.parametrize("limits", CALM_LIMITS)
@pytest.mark.parametrize("costs", [{"trade_bps": 20}, {"borrow_bps_per_year": 900, "sales_tax_bps": 10}])
@pytest.mark.parametrize("market", [calm_market(6), rough_market(3)], ids=["calm", "rough"])
def test_bars_with_little_to_do_give_the_same_bits_and_exact_gradients(market, costs, limits):
    view = fit_view(market, train=12, costs=costs, limits=limits)
    book = Book(view)
    shape = len(book), len(view.assets)
    weights = torch.tensor(np.random.default_rng(0).normal(0, 1.2 / shape[1], shape), requires_grad=True)
    # A limit on exposures, though it never binds, takes every bar through all the limits.
    thorough = Book(view, limits=limits | {"net": (-9, 9)})
    assert torch.equal(book.returns(weights), thorough.returns(weights))
    mix = torch.tensor(np.random.default_rng(1).standard_normal(len(book.dates)))
    assert torch.autograd.gradcheck(lambda each: book.returns(each) @ mix, weights, atol=1e-7, rtol=1e-5)


@pytest.mark.parametrize("limits", CALM_LIMITS)
def test_later_entrants_change_no_bit_of_a_gradient(limits):
    weights = torch.tensor(np.random.default_rng(0).normal(0, 1 / 250, (12, 301)), requires_grad=True)
    terms = {"train": 12, "costs": {"trade_bps": 20}, "limits": limits}
    books = [Book(fit_view(calm_market(301, late), **terms)) for late in (0, 90)]
    assert torch.equal(*(torch.autograd.grad(book.sharpe(weights), weights)[0] for book in books))


def test_weights_may_lie_in_memory_in_any_order_but_not_change_before_their_gradient():
    book = Book(fit_view(calm_market(6), train=12))
    weights = torch.rand(6, 12, dtype=torch.float64, requires_grad=True)
    copied = weights.T.contiguous()
    ratio = book.sharpe(copied)
    assert torch.equal(ratio, book.sharpe(weights.T))
    copied.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        ratio.backward()


def test_it_follows_currencies_and_holidays():
    market = world(bars=45).market()
    terms = {"costs": {"trade_bps": 10, "per_share": {"*": 0.01, "JP*": 1, "UK*": 0.01}}, "fill": "open"}
    view = fit_view(market, 35, **terms)
    book = Book(view)
    weights = torch.tensor(np.random.default_rng(0).normal(0.1, 0.2, (len(book), 6)), requires_grad=True)
    expected = replayed(market, view, book, weights, **terms).equity.pct_change()[book.dates]
    assert book.returns(weights).detach().numpy() == pytest.approx(expected.to_numpy(), abs=1e-12)
    assert torch.autograd.gradcheck(lambda each: book.returns(each).sum(), weights, atol=1e-7, rtol=1e-5)


def test_the_whole_jacobian_through_a_write_off_and_its_settlement():
    market = rough_market(0)
    terms = {"costs": {"trade_bps": 30}, "limits": {"gross": 1, "turnover": 0.8}, "stale_exit_return": -0.2}
    book = Book(fit_view(market, train=100, rebalance=7, **terms))
    weights = torch.tensor(np.random.default_rng(0).normal(0.1, 0.2, (len(book), 10)), requires_grad=True)
    assert market.exits.settles.any()
    assert torch.autograd.gradcheck(book.returns, weights, eps=1e-7, atol=1e-7, rtol=1e-4)


def test_a_worked_example():
    dates = pd.bdate_range("2021-01-04", periods=5)
    prices = pd.DataFrame({"A": [100, 110, 99, 108.9, 100], "B": 100.0}, dates)
    market = bf.Market.from_prices(prices, benchmark="equal_weight")
    book = Book(fit_view(market, train=3, delay=0, costs={"trade_bps": 100}))
    weights = torch.tensor([[0.0, 0.0], [0.5, 0.0], [0.0, 0.0], [0.0, 0.0]])
    # Buy 0.5 for 0.005. It falls to 0.45, and is sold for 0.0045.
    returns = np.array([-0.005, (0.995 - 0.05 - 0.0045) / 0.995 - 1, 0])
    active = returns - [0.05, -0.05, 0.05]
    year = market.clock.bars_per_year
    assert book.returns(weights).numpy() == pytest.approx(returns)
    assert book.sharpe(weights).item() == pytest.approx(returns.mean() / returns.std(ddof=1) * year**0.5)
    assert book.information_ratio(weights).item() == pytest.approx(
        active.mean() / active.std(ddof=1) * year**0.5
    )
    assert book.mean_variance(weights, risk_aversion=3).item() == pytest.approx(
        (returns.mean() - 3 * returns.var(ddof=1)) * year
    )


def test_weights_may_leave_out_assets():
    book = Book(fit_view(rough_market(0)))
    assets = np.array([1, 4, 9])
    narrow = torch.rand(len(book), 3, dtype=torch.float64, requires_grad=True)
    wide = torch.zeros(len(book), 10, dtype=torch.float64).index_copy(1, torch.tensor(assets), narrow)
    ratios = book.sharpe(narrow, assets), book.sharpe(wide)
    assert torch.equal(*ratios)
    assert torch.equal(*(torch.autograd.grad(each, narrow)[0] for each in ratios))


def test_cash_earns_no_sharpe_ratio():
    book = Book(fit_view(rough_market(0)))
    assert book.sharpe(torch.zeros(len(book), 10)).item() == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("delay", [0, 1, 2])
def test_it_reads_nothing_after_the_fit(delay):
    market = rough_market(1)
    later = market.returns.copy()
    later[111:] *= -2
    views = [fit_view(each, at=110, delay=delay) for each in (market, market.replace(returns=later))]
    books = [Book(view, costs={"impact": 1}) for view in views]
    weights = torch.full((len(books[0]), 10), 0.1)
    assert books[0].dates[-1] == views[0].date
    assert torch.equal(books[0].returns(weights), books[1].returns(weights))


def test_limits_without_a_gradient_are_named_and_not_applied():
    market = rough_market(0)
    rough = {"lot_size": 100, "minimum_trade": 1e4, "participation": 0.01, "volatility_target": 0.05}
    book = Book(fit_view(market, limits={"gross": 1, **rough}))
    smooth = Book(fit_view(market, limits={"gross": 1}))
    weights = torch.full((len(book), 10), 0.2)
    assert book.left_out == {f"limits.{name}": value for name, value in rough.items()}
    assert smooth.left_out == {}
    assert torch.equal(book.returns(weights), smooth.returns(weights))


def test_the_tear_sheet_names_what_training_left_out():
    terms = {"rebalance": "daily", "walk_forward": {"train": 200}, "limits": {"lot_size": 100}}
    result = bf.backtest(Costed(), bf.synthetic_market(5, 1, gaps=False), **terms)
    assert result.diagnostic("In the ledger but not in the training loss")["limits.lot_size"].item() == "100"


@pytest.mark.parametrize("warm_up", [0, 4])
def test_batches_hold_each_bar_once_with_their_own_rows(warm_up):
    view = fit_view(rough_market(0), train=100)
    book = Book(view)
    batches = book.batches(book.bars, size=20, warm_up=warm_up)
    assert len(batches) == 5
    assert [date for part, _ in batches for date in part.dates] == list(book.dates)
    assert all(bars.tolist() == part.bars.tolist() for part, bars in batches)
    assert len(batches[1][0]) == len(batches[1][0].dates) + 1 + warm_up


def test_part_of_a_book_takes_its_own_inputs_or_the_whole_books():
    book = Book(fit_view(rough_market(0), train=100))
    late = book[30:]
    for batch in [*late.batches(late.bars, book.bars, size=20), late.batch(late.bars, book.bars)]:
        assert batch[0].bars.tolist() == batch[1].tolist() == batch[2].tolist()


def test_a_batch_builds_its_book_before_its_returns_count():
    market = bf.synthetic_market(5, 1, gaps=False)
    book = Book(fit_view(market, train=100, limits={"turnover": 0.1, "gross": 1}))
    weights = torch.full((len(book), 5), 0.15)
    part, own = book.batches(weights, size=25)[2]
    whole = pd.Series(book.returns(weights), book.dates)
    assert part.returns(own).numpy() == pytest.approx(whole[part.dates].to_numpy(), abs=1e-9)


@pytest.mark.parametrize("delay", [0, 1, 3])
def test_a_split_is_purged(delay):
    view = fit_view(rough_market(0), train=100, delay=delay)
    training, validation = Book(view).split(0.25)
    assert training.dates[-1] == view.dates[validation.bars[0]]
    assert validation.dates[-1] == view.date
    assert len(validation) == pytest.approx(25, abs=1)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda book: book.returns(torch.zeros(3, 10)), "Give a tensor of 25 decisions x 10 assets"),
        (lambda book: book.returns(np.zeros((25, 10))), "ndarray of shape"),
        (lambda book: book.returns(torch.full((25, 10), torch.nan)), "on 2020-05-25 is nan"),
        (lambda book: book.returns(torch.full((25, 10), 50.0)), "lose all the equity"),
        (lambda book: book.batches(np.zeros(7)), "An input has 7 rows"),
        (lambda book: book.split(20), "Give a fraction"),
        (lambda book: book.split(0.01), "Set a later start"),
        (lambda book: book.returns(torch.zeros(25, 2), np.array([3, 3])), "increasing positions"),
        (lambda book: book[::2], "consecutive"),
    ],
)
def test_misuse_is_explained(use, message):
    with pytest.raises(bf.InputError, match=message):
        use(Book(fit_view(rough_market(0))))


def test_a_panel_is_the_fields_on_past_bars_and_no_others():
    market = rough_market(0)
    view = fit_view(market)
    panel = view.panel("return", "half_spread", bars=np.array([100, view.bar]))
    expected = np.where(market.universe[100], market.bridged("half_spread")[100], np.nan)
    assert panel[0, :, 1] == pytest.approx(expected, nan_ok=True)
    assert panel[1] == pytest.approx(view.panel("return", "half_spread"), nan_ok=True)
    for bars in [view.bar + 1], [-1], [5, 4]:
        with pytest.raises(bf.InputError, match="increasing bars from 0"):
            view.panel("return", bars=np.array(bars))


class Costed(bf.Strategy):
    def fit(self, view):
        book = Book(view)
        view.record("earned", book.returns(torch.full((len(book), len(view.assets)), 0.1)).sum().item())

    def decide(self, view):
        return np.full(len(view.assets), 0.1)


def test_a_cached_fit_follows_the_capital_and_the_prices_that_its_costs_read(tmp_path):
    prices = bf.synthetic_market(5, 1, gaps=False).frame("close")

    def earned(scale=1, **terms):
        market = bf.Market.from_prices(prices * scale)
        terms |= {"rebalance": "daily", "walk_forward": {"train": 200}, "cache": bf.Cache(tmp_path)}
        return bf.backtest(Costed(), market, **terms).diagnostic("earned").iloc[0, 0]

    assert earned(costs={"per_share": 1}) < earned(4, costs={"per_share": 1})
    assert earned(costs={"minimum_commission": 5}, capital=1e4) < earned(costs={"minimum_commission": 5})
