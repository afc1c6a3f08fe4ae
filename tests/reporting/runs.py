"""Made-up runs, for tests of what is done with a run."""

from dataclasses import replace

from gpuops.reporting.results import CaseResult, Run, fingerprint


def result(id, verdict="passed", **fields):
    operator, dtype, *_ = id.split("/")
    measured = {"error": 1.0, "limit": 4.0, "unit": "ULP", "device": "cpu"}
    return CaseResult(id, operator, dtype, verdict=verdict, **measured | fields)


def run_of(*results, **fields):
    whole = Run(
        devices={"cpu": "made up"},
        versions={"gpuops": "0.1.0", "nvrtc": "13.0.88"},
        expected=len(results),
        total=len(results),
        fingerprint=fingerprint(each.id for each in results),
        results=list(results),
        is_complete=True,
    )
    return replace(whole, **fields)


def shards_of(run, count):
    parts = (run.results[i::count] for i in range(count))
    return [
        replace(run, shard=(number, count), results=part, expected=len(part))
        for number, part in enumerate(parts, start=1)
    ]
