"""Three American indexes and ten large stocks, from Yahoo's chart API."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from bestbefore import Part, Seed
from bestbefore.catalog._answers import MAX_429S, expect

if TYPE_CHECKING:
    from bestbefore import Run

API = "https://query1.finance.yahoo.com/v8/finance/chart"
INDEXES = {"^GSPC": "SPX", "^DJI": "DOW", "^IXIC": "NASDAQ"}
STOCKS = ("AAPL", "MSFT", "NVDA", "GOOGL", "AMZN", "META", "BRK-B", "TSM", "LLY", "TSLA")
SYMBOLS = (*INDEXES, *STOCKS)


async def fetch_quote(symbol: str, run: "Run") -> dict[str, Any]:
    response = await run.http.get(f"{API}/{quote(symbol)}", max_429s=MAX_429S)
    chart = expect(response.json(), "chart", "result", 0)
    meta, price = chart["meta"], expect(chart, "meta", "regularMarketPrice")
    before = meta.get("previousClose") or meta.get("chartPreviousClose") or price
    bars = chart.get("indicators", {}).get("quote") or [{}]
    fields = {
        "symbol": symbol,
        "name": meta.get("shortName") or symbol,
        "display": INDEXES.get(symbol, symbol),
        "price": price,
        "change": round(100 * (price - before) / before, 2) if before else 0.0,
        "sparkline": [close for close in bars[0].get("close") or [] if close is not None],
    }
    return {"quote": fields, "tradedAt": meta.get("regularMarketTime")}


def quotes(parts: Mapping[str, Part]) -> dict[str, Any]:
    found = [part.data["quote"] for part in parts.values()]
    return {"quotes": found, "finnhubSkipped": False, "rateLimited": False, "skipReason": ""}


seed = Seed(
    "marketQuotes",
    parts={symbol: partial(fetch_quote, symbol) for symbol in SYMBOLS},
    combine=dict,
    key="market:stocks-bootstrap:v1",
    meta_key="seed-meta:market:stocks",
    every="10m",
    request_interval="200ms",
    max_stale="30m",
    calendar="NYSE",
    timezone="America/New_York",
    max_content_age="1 business day",
    max_part_age="2 business days",
    content_dates=lambda parts: {symbol: [part.data["tradedAt"]] for symbol, part in parts.items()},
    transform=quotes,
    count=lambda data: len(data["quotes"]),
    validate=lambda data: len(data["quotes"]) >= 0.8 * len(SYMBOLS),
)
