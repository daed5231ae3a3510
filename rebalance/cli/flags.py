"""The flags that a remedy or an error may name.

It imports nothing of ours, and it is the only file of `cli/` that other layers may import.
"""

from enum import StrEnum


class Flag(StrEnum):
    ADD_NODES = "--add-nodes"
    ALL = "--all"
    ALLOW = "--allow"
    CONTEXT = "--context"
    DEADLINE = "--deadline"
    EXECUTE = "--execute"
    FILENAME = "-f"
    FOR = "--for"
    KUBECONFIG = "--kubeconfig"
    LEAVE = "--leave"
    MAX_EVICTIONS = "--max-evictions"
    MAX_PER_NAMESPACE = "--max-per-namespace"
    MAX_PER_NODE = "--max-per-node"
    NAMESPACE = "-n"
    NODES = "--nodes"
    OUT = "--out"
    POLICY = "--policy"
    READY_TIMEOUT = "--ready-timeout"
    REDACT = "--redact"
    REMOVE_NODES = "--remove-nodes"
    SAVE_TO = "--save-to"
    SELECTOR = "-l"
    SNAPSHOT = "--snapshot"
    SURGE = "--surge"
    TIME_LIMIT = "--time-limit"
