"""GSM8K in lm-evaluation-harness, through its API and with none of its task files loaded.

Usage: run_lm_eval.py URL ROWS_FILE cached|live
"""

import os
import sys

os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HOME": "hf", "OPENAI_API_KEY": "none"}

from lm_eval.api.model import CachingLM
from lm_eval.api.task import ConfigurableTask
from lm_eval.evaluator import evaluate
from lm_eval.models.openai_completions import LocalChatCompletion

url, file, mode = sys.argv[1:]
last_number = [
    {"function": "regex", "regex_pattern": r"Answer: (-?\d+)"},
    {"function": "take_first"},
]
task = ConfigurableTask(
    config={
        "task": "gsm8k",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": file}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "question",
        "doc_to_target": lambda row: row["answer"].split("#### ")[1],
        "generation_kwargs": {"until": ["</s>"]},
        "filter_list": [{"name": "number", "filter": last_number}],
        "metric_list": [{"metric": "exact_match", "aggregation": "mean", "higher_is_better": True}],
    }
)
model = LocalChatCompletion(base_url=f"{url}/chat/completions", model="mock", num_concurrent=64)
if mode == "cached":
    model = CachingLM(model, "lm-eval-cache/replies.db")
results = evaluate(model, {"gsm8k": task}, apply_chat_template=True, bootstrap_iters=0)
sys.exit("gsm8k" not in results["results"])
