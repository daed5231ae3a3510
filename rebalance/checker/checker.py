"""Decides whether a plan's proofs hold. It searches for nothing, and trusts nothing in the plan."""

from msgspec.structs import replace

from rebalance.checker.outcome_verifier import Failure, OutcomeVerifier
from rebalance.model.blockers import Blocker, Code, blocker
from rebalance.model.pods import Pod
from rebalance.model.snapshot import Snapshot
from rebalance.plan.plan import Plan, Step
from rebalance.protection.budgets import BudgetTracker
from rebalance.scheduler.starting import start_on
from rebalance.simulation.landing import NONE_IN_FLIGHT, InFlight
from rebalance.simulation.replay import carry_out, spend
from rebalance.simulation.simulation import Simulation
from rebalance.solver.goal_evaluator import GoalEvaluator, combined


def check_plan(snapshot: Snapshot, plan: Plan) -> list[Blocker]:
    """One blocker for each fix that fails; later fixes are judged as if it were skipped."""
    simulation = Simulation(snapshot, plan.policy, only=plan.only)
    return check_steps(simulation, plan, BudgetTracker(plan.policy.budgets))


def check_steps(simulation: Simulation, plan: Plan, budgets: BudgetTracker) -> list[Blocker]:
    """As `check_plan`, and leaves the simulation as the fixes that hold would leave it."""
    steps = list(plan.steps())
    in_order = tuple(move for step in steps for move in step.moves) == plan.moves
    if not in_order or len({move.pod for move in plan.moves}) < len(plan.moves):
        return [blocker(Code.INVALID_PLAN, "plan", "each pod must be in one fix, in their order")]
    if plan.moves and simulation.snapshot.partial:
        return [blocker(Code.PARTIAL_SNAPSHOT, "plan", simulation.snapshot.partial)]
    failures = []
    for step in steps:
        verdict = refusal(simulation, step, budgets) or prove(simulation, step)
        if isinstance(verdict, int) and verdict != step.fix.gain:
            message = f"it gains {verdict}, and the plan says {step.fix.gain}"
            verdict = blocker(Code.NOT_BETTER, step.fix.subject, message)
        if isinstance(verdict, int):
            spend(simulation, budgets, step)
            carry_out(simulation, step)
        else:
            found = verdict.blocker if isinstance(verdict, Failure) else verdict
            message = f"fix {step.fix.number}: {found.message}"
            failures.append(replace(found, message=message, goal=step.fix.goal))
    return failures


def refusal(simulation: Simulation, step: Step, budgets: BudgetTracker) -> Blocker | None:
    """Why the fix is not allowed: a victim has changed or is protected, or a budget is short."""
    goal = simulation.goal(step.fix.goal)
    if goal is None or not step.moves or any(move.goal != goal.name for move in step.moves):
        message = "a fix needs moves, all for one of the policy's goals"
        return blocker(Code.INVALID_PLAN, step.fix.subject, message)
    victims = victims_of(simulation, step)
    if isinstance(victims, Blocker):
        return victims
    if held := simulation.pending.holding(step.fix.serves):
        return held
    placement = simulation.placement
    with placement.trial():
        for victim in victims:
            if refused := simulation.refusal(victim, goal):
                return refused
            if len(victims) > 1 and not victim.finished:  # a Job's retries run out one by one
                placement.remove(victim)
                start_on(
                    placement, simulation.replacement(victim).pod, placement.index[victim.node]
                )
    if any(len(move.fences) > simulation.most_fences for move in step.moves):
        return blocker(Code.INVALID_PLAN, step.fix.subject, "the policy does not allow its fences")
    charges = [budget for victim in victims for budget in simulation.charges(budgets, victim)]
    return budgets.refusal(step.fix.subject, charges)


def victims_of(simulation: Simulation, step: Step) -> list[Pod] | Blocker:
    victims = []
    for move in step.moves:
        pod = simulation.pod(move.pod)
        if pod is None or pod.terminating:
            return blocker(Code.STALE, move.pod, "the pod is gone")
        if pod.uid != move.uid or pod.node != move.source:
            return blocker(Code.STALE, move.pod, f"it is no longer the pod on {move.source}")
        victims.append(pod)
    return victims


def prove(
    simulation: Simulation, step: Step, in_flight: InFlight = NONE_IN_FLIGHT
) -> int | Failure:
    """The fix's gain, if it is feasible, attracted and better however its moves land."""
    goal, victims = simulation.goal(step.fix.goal), victims_of(simulation, step)
    if isinstance(victims, Blocker):
        return Failure(victims)
    if goal is None or (step.fix.serves and goal is not simulation.pending):
        return Failure(blocker(Code.INVALID_PLAN, step.fix.subject, "it names the wrong goal"))
    evaluator = GoalEvaluator(simulation, goal)
    if all(victim.finished for victim in victims):
        gain = int(evaluator.gain(combined(*map(evaluator.departure, victims)))[0])
        message = f"it would not improve {goal.name}"
        return gain if gain > 0 else Failure(blocker(Code.NOT_BETTER, step.fix.subject, message))
    nodes = simulation.placement.index
    for move, victim in zip(step.moves, victims, strict=True):
        if victim.finished or move.target not in nodes or move.source not in nodes:
            return Failure(blocker(Code.STALE, move.pod, "it has finished, or a node is gone"))
    verifier = OutcomeVerifier(simulation, evaluator, step, victims, in_flight)
    return verifier.failure() or verifier.gain
