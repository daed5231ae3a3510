import pytest

from tests.harness.devices import DRIVER, OWN, DeviceCluster, claim_for, wanting
from tests.harness.selectors import FAILS, INVALID, REFUSED, RESULTS, TRUE_LATER, our_results
from tests.solver.planning import codes, plan_of, routes

pytestmark = pytest.mark.one_mode
MEMORY = f"device.capacity['{DRIVER}'].memory"


def test_each_selector_has_the_result_that_kubernetes_gives():
    expected = RESULTS | dict.fromkeys(TRUE_LATER, True)
    assert our_results(expected) == expected


def test_what_is_invalid_or_not_followed_is_refused():
    expected = dict.fromkeys([*REFUSED, *INVALID], FAILS)
    assert our_results(expected) == expected


def plan_with(expression):
    """`serve` is in the way on `big`. `weak` has an A100 of 40 GiB, and `strong` an H100 of 80."""
    cluster = DeviceCluster()
    cluster.gpu_node("big", 4, 80)
    cluster.gpu_node("strong", 1, 80)
    cluster.gpu_node("weak", 1)
    cluster.claiming("serve", claim_for(wanting(1, expression)), ("big", [0]))
    cluster.claiming("train", claim_for(wanting(4)))
    return plan_of(cluster, goals={"pending": {}}, gpus={"allowModelChange": "any"})


@pytest.mark.parametrize(
    ("expression", "node"),
    [
        (f"sets.contains(['H100'], [string({OWN}.productName)])", "strong"),
        (f"{OWN}.productName.find('^[A-Z]') == 'A'", "weak"),
        (f"{MEMORY}.asApproximateFloat() > 50000000000", "strong"),
        (f"sign({MEMORY}.add(-50000000000)) < 0", "weak"),
        (f"device.capacity['{DRIVER}'].all(name, each, each == quantity('80Gi'))", "strong"),
    ],
)
def test_a_pod_goes_to_the_device_that_its_selector_picks(expression, node):
    assert routes(plan_with(expression)) == [("serve-0", "big", node)]


def test_a_pod_with_a_refused_selector_stays():
    plan = plan_with(REFUSED[0])
    assert (plan.moves, codes(plan)) == ((), {"shop/train-0": "device_claim"})
    assert "undeclared reference to 'url'" in plan.blockers[0].message
