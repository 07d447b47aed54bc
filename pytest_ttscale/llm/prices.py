"""Looks a call's cost up in the genai-prices table."""

from __future__ import annotations

import contextlib
import re

from pytest_ttscale.core import Usage
from pytest_ttscale.llm.endpoint import is_local

# Whatever gateway serves one of these passes its maker's price on. Open weights have no one price.
_CLOSED_WEIGHTS = re.compile(r"gpt-(?!oss)|chatgpt-|o\d|claude-|gemini-|grok-")


def table_cost(model: str, url: str, usage: Usage, cached_tokens: int = 0) -> float | None:
    closed = _CLOSED_WEIGHTS.match(model)
    if usage.total is None or (is_local(url) and not closed):
        return None
    import genai_prices

    counts = genai_prices.Usage(
        input_tokens=usage.prompt, output_tokens=usage.completion, cache_read_tokens=cached_tokens
    )
    with contextlib.suppress(LookupError, ValueError):
        return float(genai_prices.calc_price(counts, model, provider_api_url=url).total_price)
    with contextlib.suppress(LookupError, ValueError):
        if closed:
            return float(genai_prices.calc_price(counts, model).total_price)
    return None
