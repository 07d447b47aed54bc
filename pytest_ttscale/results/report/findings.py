"""The part of a report that is about one suite."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pytest_ttscale.results import remarks, text
from pytest_ttscale.results.allocation import FOLDS
from pytest_ttscale.results.report.blocks import Block, Code, Heading, Paragraph, Plots, table
from pytest_ttscale.results.runs import Json, difficulty_order, grouped, run_key
from pytest_ttscale.results.structure import KINDS

_EXAMPLES = 6
_CURVE_ROWS = (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 16, 20, 32, 50, 64, 100)


def findings(results: Json) -> Iterator[Block]:
    for verdict in results["recommendations"]:
        suite = _Suite(results, verdict["suite"])
        yield Heading(f"Results on {suite.name}", 2)
        yield suite.overview()
        yield Plots(suite.name, "spending")
        yield from suite.comparisons()
        yield from suite.equal_tokens()
        yield from suite.scaling()
        yield from suite.difficulty()
        yield from suite.allocation()
        yield from suite.workings()
        yield from suite.errors()


def reading(entry: Json) -> str:
    """A comparison's conclusion in words."""
    if entry["conclusion"] != "unclear":
        return f"measurably {entry['conclusion']}"
    needed = entry["problems_needed"]
    return f"cannot tell; about {needed:,} problems would" if needed else "no difference seen"


def _difference(entry: Json) -> dict[str, str]:
    return {
        "Difference, points": text.points(entry["difference"]),
        "95% interval": text.points_range(entry["interval"]),
    }


def _level(difficulty: object) -> str:
    return "unlabelled" if difficulty is None else str(difficulty)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {number:,}" for name, number in list(counts.items())[:8])


class _Suite:
    def __init__(self, results: Json, name: str) -> None:
        self.name = name
        self._results = results
        self._names = remarks.run_names(results)
        self._runs = self._own("runs")

    def _own(self, part: str) -> list[Json]:
        return [entry for entry in self._results[part] if entry["suite"] == self.name]

    def _called(self, entry: Json) -> str:
        return self._names[self.name, entry["model"], entry["strategy"]]

    def overview(self) -> Block:
        return table(
            [
                {
                    "Strategy": self._called(run),
                    "Solved": f"{run['correct']:,}/{run['cases'] - run['errors']:,}",
                    "Accuracy": text.percent(run["accuracy"]),
                    "95% interval": text.percent_range(run["interval"]),
                    "Tests passed": text.percent(run["partial"]),
                    "Mean tokens": text.whole(run["avg_tokens"]),
                    "Mean calls": text.decimal(run["avg_calls"]),
                    "Mean time": text.duration(run["avg_time"]),
                    "Mean cost": text.dollars(run["avg_cost"]),
                    "Tokens per solved": text.whole(run["tokens_per_solved"]),
                }
                for run in self._runs
            ]
        )

    def comparisons(self) -> Iterator[Block]:
        if entries := self._own("comparisons"):
            yield Heading("Is the difference real?", 3)
            yield Paragraph(
                "Each against its baseline, on the problems that both finished. Won and lost "
                "count the problems that only one of the two solved."
            )
            yield self._compared(entries, ["tokens"])
        if entries := self._own("across_models"):
            yield Heading("A weaker model with a strategy, or a stronger one without?", 3)
            yield Paragraph("Two models' tokens are not alike, so these go by cost and time.")
            yield self._compared(entries, ["cost", "seconds"])

    def _compared(self, entries: Sequence[Json], units: Sequence[str]) -> Block:
        titles = {"tokens": "Tokens", "cost": "Cost", "seconds": "Time"}
        rows = []
        for entry in entries:
            relative = entry["relative_improvement"]
            rows.append(
                {
                    "Strategy": self._names[self.name, entry["model"], entry["candidate"]],
                    "Against": self._names[self.name, entry["baseline_model"], entry["baseline"]],
                    "Problems": text.whole(entry["problems"]),
                    "Won/lost": f"{entry['wins']:,}/{entry['losses']:,}",
                    **_difference(entry),
                    "Relative": text.UNKNOWN if relative is None else f"{relative:+z.1f}%",
                    **{titles[unit]: text.times(entry["ratios"][unit]) for unit in units},
                    "p": text.p_value(entry["p_value"]),
                    "Corrected p": text.p_value(entry["p_adjusted"]),
                    "Reading": reading(entry),
                }
            )
        return table(rows, wordy=["Against", "Reading"])

    def equal_tokens(self) -> Iterator[Block]:
        if not (entries := self._own("equal_tokens")):
            return
        yield Heading("Would voting do as well with the same tokens?", 3)
        yield Paragraph(
            "Voting is scored on its recorded samples, with as many as the strategy's mean tokens "
            "would buy. The readings follow the intervals, uncorrected for their number."
        )
        rows = []
        for entry in entries:
            verdict = "cannot tell" if entry["conclusion"] == "unclear" else entry["conclusion"]
            if not entry["matched"]:
                verdict = "not equal: " + (
                    f"record vote:n={entry['samples_needed']}"
                    if entry["avg_tokens"] > entry["vote_tokens"]
                    else "cheaper than one sample"
                )
            rows.append(
                {
                    "Strategy": self._called(entry),
                    "Problems": text.whole(entry["problems"]),
                    "Mean tokens": text.whole(entry["avg_tokens"]),
                    "Accuracy": text.percent(entry["accuracy"]),
                    "Votes": text.decimal(entry["samples"]),
                    "Voting's accuracy": text.percent(entry["vote_accuracy"]),
                    **_difference(entry),
                    "Reading": verdict,
                }
            )
        yield table(rows, wordy=["Reading"])

    def scaling(self) -> Iterator[Block]:
        if not (curves := self._own("scaling")):
            return
        yield Heading("How does accuracy grow with samples?", 3)
        yield Paragraph(
            "The mean over every way to draw n of the recorded samples, so it may differ a little "
            "from a run that took the first n. pass@n is the ceiling: it needs a perfect judge."
        )
        yield Plots(self.name, "samples")
        for curve in curves:
            points = [p for p in curve["points"][:-1] if p["n"] in _CURVE_ROWS]
            title = f"Samples of {self._called(curve)}, {text.count(curve['problems'], 'problem')}"
            yield table(
                [
                    {
                        title: str(point["n"]),
                        "Mean tokens": text.whole(point["avg_tokens"]),
                        "Voting": text.percent(point["vote"]),
                        "Best-of-N": text.percent(point["bon"]),
                        "pass@n": text.percent(point["pass_at_k"]),
                    }
                    for point in [*points, curve["points"][-1]]
                ]
            )

    def difficulty(self) -> Iterator[Block]:
        parts = {
            (self._called(run), part["difficulty"]): part
            for run in self._runs
            for part in run["by_difficulty"]
        }
        levels = sorted({level for _, level in parts}, key=difficulty_order)
        if len(levels) < 2:
            return

        def cell(name: str, level: object) -> str:
            part = parts.get((name, level))
            if part is None or part["accuracy"] is None:
                return text.UNKNOWN
            graded = part["cases"] - part["errors"]
            return f"{text.percent(part['accuracy'])} ({part['correct']:,}/{graded:,})"

        yield Heading("Accuracy by difficulty", 3)
        names = list(map(self._called, self._runs))
        if len(levels) <= max(5, len(names)):
            rows = [{"Strategy": n, **{_level(d): cell(n, d) for d in levels}} for n in names]
        else:
            rows = [{"Difficulty": _level(d), **{n: cell(n, d) for n in names}} for d in levels]
        yield table(rows)

    def allocation(self) -> Iterator[Block]:
        if not (entries := self._own("allocations")):
            return
        yield Heading("Where should a budget go?", 3)
        yield Paragraph(
            "The best choice for each difficulty at a mean budget per problem (Snell et al. 2024). "
            f"Plans are scored by {FOLDS}-fold cross-validation on {entries[0]['problems']:,} "
            "problems, never on those that chose them; the best single configuration is chosen "
            "with hindsight. This assumes that difficulty is known beforehand, at no cost."
        )
        rows = []
        for entry in entries:
            choices = grouped(entry["plan"], self._called)
            plan = "; ".join(
                f"{', '.join(_level(step['difficulty']) for step in steps)}: {name}"
                for name, steps in choices.items()
            )
            rows.append(
                {
                    "Budget": text.spending(entry["budget"], entry["unit"]),
                    "Plan": plan if len(choices) > 1 else f"all: {next(iter(choices))}",
                    "Spent": text.spending(entry["spent"], entry["unit"]),
                    "Accuracy": text.percent(entry["accuracy"]),
                    "Best single": self._called(entry["single"]),
                    "Its accuracy": text.percent(entry["single_accuracy"]),
                    **_difference(entry),
                }
            )
        yield table(rows, wordy=["Plan", "Best single"])

    def workings(self) -> Iterator[Block]:
        searches = [
            {
                "Tree search": self._called(run),
                "Mean depth": text.decimal(search["mean_depth"]),
                "Mean score of the chosen path": text.decimal(search["mean_path_score"], 2),
                "Fallbacks": text.percent(search["fallback_rate"]),
                "Unreadable ratings": text.percent(search["unreadable_rate"]),
            }
            for run in self._runs
            if (search := run["search"])
        ]
        revisions = [
            {
                "Revision": self._called(run),
                "Mean rounds": text.decimal(revision["mean_rounds"]),
                "Right at first": text.whole(revision["right_at_first"]),
                "Repaired": text.whole(revision["repaired"]),
                "Spoiled": text.whole(revision["spoiled"]),
            }
            for run in self._runs
            if (revision := run["revision"])
        ]
        routes = [
            {"Routing": self._called(run), "Routes taken": _counts(run["routes"])}
            for run in self._runs
            if run["routes"]
        ]
        if searches or revisions or routes:
            yield Heading("Inside the strategies", 3)
        yield from (table(rows, ["Routes taken"]) for rows in (searches, revisions, routes) if rows)

    def errors(self) -> Iterator[Block]:
        yield Heading("What went wrong?", 3)
        missed = [case for case in self._own("cases") if case["status"] != "correct"]
        if not missed:
            yield Paragraph("Nothing: every answer was right.")
            return
        rows = [
            {
                "Strategy": self._called(run),
                "Wrong": text.whole(run["cases"] - run["errors"] - run["correct"]),
                "Why": _counts(run["reasons"]),
                "Errors": text.whole(run["errors"] or None),
                "Cut-off replies": text.whole(run["cut_off"] or None),
                "Fallbacks": text.whole(run["fallbacks"] or None),
            }
            for run in self._runs
        ]
        yield table(rows, wordy=["Why"])
        if structures := self._own("structure"):
            yield Paragraph(
                "The problems that were tried more than once, by what the tries showed. These "
                "kinds use the gold answers, and more tries move problems towards random."
            )
            rows = [
                {
                    "Kind": kind,
                    "Meaning": meaning,
                    **{f"With {s['model']}": text.whole(s["counts"][kind]) for s in structures},
                }
                for kind, meaning in KINDS.items()
            ]
            yield table(rows, wordy=["Meaning"])
        yield Paragraph("Examples, the most common reasons first:")
        rows = [
            {
                "Problem": text.one_line(case["problem"], 60),
                "Strategy": self._names[run_key(case)],
                "Reason": case["reason"] or "",
                "Answer": Code(text.one_line(case["answer"] or "", 80)),
                "Expected": Code(text.one_line(case["expected"] or "", 40)),
                "Error": Code(text.one_line(case["error"] or "", 120)),
            }
            for case in _examples(missed)
        ]
        yield table(rows, wordy=list(rows[0]))


def _examples(missed: Sequence[Json]) -> list[Json]:
    """A few cases, with as many different reasons, strategies and problems as can be had."""
    by_reason = grouped(missed, lambda case: case["reason"]).values()
    queues = [
        (turn, -len(alike), cases)
        for alike in by_reason
        for turn, cases in enumerate(grouped(alike, run_key).values())
    ]
    queues.sort(key=lambda queue: queue[:2])
    chosen: dict[str, Json] = {}
    for *_, cases in (queues * _EXAMPLES)[: 4 * _EXAMPLES]:
        case = next((case for case in cases if case["problem"] not in chosen), None)
        if case and len(chosen) < _EXAMPLES:
            chosen[case["problem"]] = case
    return list(chosen.values())
