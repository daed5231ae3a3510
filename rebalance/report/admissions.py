"""The report and the metrics of `admit`."""

import time
from collections import Counter

import pandas as pd
from prometheus_client.core import CounterMetricFamily, SummaryMetricFamily
from prometheus_client.metrics_core import Metric

from rebalance.cli.flags import Flag
from rebalance.model.kueue import OUR_CONTROLLER, PENDING, READY, REJECTED, RETRY
from rebalance.model.values.wording import counted
from rebalance.report import tables
from rebalance.report.metrics import gauge, labelled
from rebalance.report.page import Page, note, table
from rebalance.results.admissions import Admissions, Totals

_STATES = (READY, PENDING, RETRY, REJECTED)


def admissions_page(result: Admissions, context: str) -> Page:
    states = Counter(each.state for each in result.decisions)
    rows = [(d.subject, d.cluster_queue, d.state, d.reason, d.message) for d in result.decisions]
    columns = ["Job", "Queue", "State", "Reason", "Why"]
    blocks = table("Checks", pd.DataFrame(rows, columns=columns), None)
    for each in result.decisions:
        blocks += table("Room", tables.routes(each.moves), None, f"for {each.subject}")
    if halt := result.halt:
        blocks += note("Halted", [f"{halt.message}; {halt.remedy}"], warns=True)
    if not result.checks:
        answer = f"No AdmissionCheck has the controllerName {OUR_CONTROLLER}."
    elif not states:
        answer = "No Workload waits for our check."
    else:
        counts = ", ".join(f"{states[state]} {state}" for state in _STATES if states[state])
        answer = f"{counted(len(result.decisions), 'Workload')}: {counts}."
    return Page(
        badge="Dry run" if result.dry_run else "Admit",
        facts=[context],
        answer=[answer],
        tone="bad" if result.halt else "good" if states.keys() <= {READY} else "neutral",
        blocks=blocks,
        next_command=f"add {Flag.EXECUTE}" if result.dry_run and result.checks else "",
    )


def admit_metrics(result: Admissions, totals: Totals) -> list[Metric]:
    written = CounterMetricFamily(
        "rebalance_admit_decisions", "Check states written since the start.", labels=["state"]
    )
    waits = SummaryMetricFamily(
        "rebalance_admit_wait_seconds", "From quota to each state written.", labels=["state"]
    )
    for state in _STATES:
        written.add_metric([state], totals.decisions[state])
        waits.add_metric([state], totals.decisions[state], totals.waited_seconds[state])
    present = {(state,): sum(d.state == state for d in result.decisions) for state in _STATES}
    longest = max((d.waited_seconds for d in result.decisions if d.state == PENDING), default=0)
    return [
        written,
        waits,
        labelled("admit_workloads", "Workloads by our latest decision.", "state", present),
        gauge("admit_longest_wait_seconds", "Of the Workloads that are Pending.", longest),
        gauge("admit_last_pass_timestamp_seconds", "When all was last decided.", time.time()),
    ]
