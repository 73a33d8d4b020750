"""Scripted agent runs, each model-labelled with whether one kind of finding should fire on it.

Importing a module of this package adds its scenarios to `SCENARIOS`.
"""

from benchmarks.scenarios import contexts, errors, ids, late, loops, traffic
from benchmarks.scenarios.scenario import SCENARIOS, Scenario, run_scenarios

__all__ = ["SCENARIOS", "Scenario", "contexts", "errors", "ids", "late", "loops", "run_scenarios", "traffic"]
