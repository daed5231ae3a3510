"""Commands for the user to run next, with the flags that this one was given."""

import shlex

from rebalance.cli.options import PolicyFlags, Source
from rebalance.model.values.durations import format_duration


def command_line(source: Source, flags: PolicyFlags, *words: str) -> str:
    """For the live cluster. Under --redact the flags are left out, as they hold real names."""
    given = [
        ("--kubeconfig", source.cluster.kubeconfig),
        ("--context", source.cluster.context),
        ("--policy", flags.policy),
        *(("--allow", key) for key in flags.allow),
        ("--surge", flags.surge),
        *(("-n", name) for name in flags.namespaces),
        ("-l", flags.selector),
        ("--max-evictions", flags.max_evictions),
        ("--max-per-node", flags.max_per_node),
        ("--max-per-namespace", flags.max_per_namespace),
        ("--ready-timeout", flags.ready_timeout and format_duration(flags.ready_timeout)),
    ]
    kept = [] if source.redact else [pair for pair in given if pair[1] is not None]
    return shlex.join(["rebalance", *words, *(str(word) for pair in kept for word in pair)])
