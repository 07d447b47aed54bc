"""GSM8K in Inspect AI. Usage: run_inspect.py URL ROWS_FILE ITEMS SAMPLES cached|live"""

import json
import os
import sys
from pathlib import Path

os.environ |= {"INSPECT_CACHE_DIR": "inspect-cache", "MOCK_API_KEY": "none"}

from inspect_ai import Epochs, Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.scorer import match
from inspect_ai.solver import generate

url, file, items, samples, mode = sys.argv[1:]
rows = [json.loads(line) for line in Path(file).read_text().splitlines()[: int(items)]]
task = Task(
    dataset=[Sample(row["question"], target=row["answer"].split("#### ")[1]) for row in rows],
    solver=generate(cache=mode == "cached"),
    scorer=match(numeric=True),
    epochs=Epochs(int(samples), "mode"),
)
(log,) = eval(
    task, model="openai-api/mock/mock", model_base_url=url, max_connections=64, display="none"
)
sys.exit(log.status != "success")
