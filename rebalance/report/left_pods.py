"""What a report's first lines say of the pods that a drain leaves on its nodes."""

from collections.abc import Iterator, Sequence

from rebalance.cli.flags import Flag
from rebalance.model.values.wording import counted, listed


def left_pods(pods: Sequence[str], most: int | None) -> Iterator[str]:
    if pods:
        stay, them = counted(len(pods), "pod stays", "pods stay"), "them" if pods[1:] else "it"
        yield f"{stay} for {Flag.LEAVE}, and a reboot would end {them}: {listed(pods, most)}."
