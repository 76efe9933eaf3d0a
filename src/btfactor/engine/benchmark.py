"""The benchmark's name."""

from btfactor.data.market import Market
from btfactor.data.vendors.layouts import is_price_index
from btfactor.results.benchmark_names import PRICE_INDEX_SUFFIX, built_label


def benchmark_label(market: Market) -> str | None:
    """The benchmark's name on pages and in run folders. That of a known price index says so."""
    if market.benchmark is None:
        return None
    file = market.sources.get("benchmark", "Benchmark")
    if market.benchmark_rows is not None:
        return f"{file}, built from its weights"
    if isinstance(market.benchmark, str):
        return built_label(market.benchmark)
    series = market.sources.get("benchmark_series", "")
    return file + PRICE_INDEX_SUFFIX if is_price_index(file, series) else file
