import pytest

from btfactor.data.vendors.layouts import is_price_index


@pytest.mark.parametrize(
    ("file", "series"),
    [
        ("^GSPC.csv", ""),
        ("^spx_d.csv", "^spx_d"),
        ("S&P 500 Historical Data.csv", "Price"),
        ("000300.SS.csv", "Adj Close"),
        ("indices.csv", "JKSE"),
        ("Benchmark", "SPX Index"),
        ("Benchmark", "^N225"),
    ],
)
def test_a_price_index_is_known_by_its_file_or_its_series(file, series):
    assert is_price_index(file, series)


@pytest.mark.parametrize(
    ("file", "series"),
    [
        ("^SP500TR.csv", ""),
        ("S&P 500 Total Return.csv", "close"),
        ("SPX.csv", "TOT_RETURN_INDEX_GROSS_DVDS"),
        ("sp500.csv", "SPY"),
        ("H00300.csv", ""),
        ("^GDAXI.csv", ""),
        ("SPX.L.csv", ""),
        ("Benchmark", ""),
    ],
)
def test_total_returns_and_funds_are_not_taken_for_one(file, series):
    assert not is_price_index(file, series)
