"""Finds the fences that leave only wanted nodes in a replacement's landing set."""

import numpy as np
from msgspec.structs import replace

from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.nodes import CORDON
from rebalance.model.pods import Pod
from rebalance.placement.arrays import Mask
from rebalance.plan.plan import Move
from rebalance.scheduler.framework import likeliest
from rebalance.scheduler.kueue_topology import TIGHTEST_FIT
from rebalance.simulation.landing import Prediction, predict_landing, with_rivals_fenced
from rebalance.simulation.simulation import Simulation
from rebalance.simulation.transition import Transition

_MOST_ROUNDS = 4


def fence_in(move: Transition, wanted: Mask, fenced: Mask) -> tuple[Mask, Prediction] | Blocker:
    """Predicts first, and adds to `fenced` only what the prediction shows to be needed."""
    simulation, victim = move.simulation, move.victim
    fenced = fenced & ~simulation.fixed_fences
    landing = predict_landing(move, fenced)
    if TIGHTEST_FIT in move.replacement.annotations:
        others = simulation.names(landing.nodes & ~wanted)
        if others or not landing.nodes.any():
            where = f"on {others[0]}" if others else "where it cannot run"
            message = f"Kueue, which ignores fences, could put its replacement {where}"
            return blocker(Code.NOT_ATTRACTED, victim.key, message, "move it by hand")
        return fenced, landing
    for _ in range(_MOST_ROUNDS):
        if not (unwanted := landing.nodes & ~wanted).any():
            break
        more = with_rivals_fenced(move, fenced | unwanted, ~wanted) & ~simulation.fixed_fences
        if np.array_equal(more, fenced):
            break
        if more.sum() > simulation.most_fences:
            return too_many_fences(victim, more)
        fenced, landing = more, predict_landing(move, more)
    if (unwanted := landing.nodes & ~wanted).any():
        return _not_attracted(simulation, victim, unwanted, landing)
    if fenced.sum() > simulation.most_fences:
        return too_many_fences(victim, fenced)
    return fenced, landing


def with_landing(
    simulation: Simulation, draft: Move, victim: Pod, fenced: Mask, landing: Prediction
) -> Move:
    landing_set = simulation.names(landing.nodes)
    best = simulation.placement.nodes[likeliest(landing.nodes, landing.scores)]
    model = simulation.gpu_model_of(victim)
    models = set(simulation.gpu_models[landing.nodes].tolist()) - {model} if model else ()
    return replace(
        draft,
        target=draft.target if draft.target in landing_set else best.name,
        landing_set=landing_set,
        fences=simulation.names(fenced),
        sampled=landing.sampled,
        source_model=model,
        other_models=tuple(sorted(each or "unlabelled" for each in models)),
    )


def too_many_fences(victim: Pod, fenced: Mask) -> Blocker:
    message = f"steering its replacement would take {fenced.sum()} fences or more"
    return blocker(Code.NOT_ATTRACTED, victim.key, message, "raise guards.maxFences")


def _not_attracted(
    simulation: Simulation, victim: Pod, unwanted: Mask, landing: Prediction
) -> Blocker:
    names = simulation.names(unwanted)
    if cordoned := simulation.names(unwanted & simulation.placement.cordoned):
        node = victim.node if victim.node in cordoned else cordoned[0]
        message = f"it tolerates the cordon, so its replacement could be put on {node}"
        remedy = f"change its template so that no toleration matches the taint {CORDON.key}"
        return blocker(Code.NOT_ATTRACTED, victim.key, message, remedy)
    where = f"back on {victim.node}" if victim.node in names else f"on {names[0]}"
    message = f"a better node exists, but the scheduler could put its replacement {where}"
    remedy = ""
    if not simulation.most_fences:
        return blocker(Code.NOT_ATTRACTED, victim.key, message, "set steering to fence")
    if (unwanted & simulation.mask(simulation.history.unfenceable)).any():
        return blocker(Code.NOT_ATTRACTED, victim.key, message, "let rebalance fence that node")
    if len(simulation.scheduler.configs) > 1:
        remedy = f"name the policy's `scheduler`, such as default; or {Code.NOT_ATTRACTED.remedy}"
    if landing.sampled:
        message += ", as it scores only a sample of the nodes"
    return blocker(Code.NOT_ATTRACTED, victim.key, message, remedy)
