"""Grade the canonical solutions with OpenAI's human-eval. Usage: run_human_eval.py ROWS_FILE"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from human_eval.execution import check_correctness

rows = [json.loads(line) for line in Path(sys.argv[1]).read_text().splitlines()]
with ThreadPoolExecutor(2) as pool:
    results = list(pool.map(lambda row: check_correctness(row, row["canonical_solution"], 3), rows))
sys.exit(not all(result["passed"] for result in results))
