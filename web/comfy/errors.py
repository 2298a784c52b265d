"""Our problems in the shape of ComfyUI's refusals."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from graph.comfy.aliases import ALIASES
from graph.plan import Plan
from graph.problems import Code, Problem, WorkflowError

_TYPES: Mapping[Code, str] = {
    "missing_input": "required_input_missing",
    "bad_link": "bad_linked_input",
    "cycle": "dependency_cycle",
    "wrong_link_type": "return_type_mismatch",
    "wrong_type": "invalid_input_type",
    "too_small": "value_smaller_than_min",
    "too_large": "value_bigger_than_max",
    "not_a_choice": "value_not_in_list",
    "missing_file": "value_not_in_list",
}


def refusal(
    problems: Sequence[Problem], by_node: Mapping[str, Any] | None = None, kind: str | None = None
) -> dict[str, Any]:
    """The body of a 400 answer. `problems` is our own addition."""
    codes = {problem.code for problem in problems}
    if "no_outputs" in codes:
        kind = "prompt_no_outputs"
    elif by_node and "unknown_node" not in codes:
        kind = "prompt_outputs_failed_validation"
    details = str(WorkflowError(*problems))
    return {
        "error": _error(kind or "invalid_prompt", str(problems[0]), details, {}),
        "node_errors": by_node or {},
        "problems": list(map(asdict, problems)),
    }


def node_errors(plan: Plan, prompt: Mapping[str, Any]) -> dict[str, Any]:
    """Classes and inputs get the names that they have in `prompt`, if it is in ComfyUI's format."""
    by_node: dict[str, Any] = {}
    for problem in plan.problems:
        if problem.node is None:
            continue
        class_type = prompt.get(problem.node, {}).get("class_type", problem.node_type)
        if problem.node not in by_node:
            blocked = plan.blocked_by(problem.node)
            by_node[problem.node] = {
                "errors": [],
                "dependent_outputs": blocked,
                "class_type": class_type,
            }
        renamed = ALIASES[class_type].renamed if class_type in ALIASES else {}
        name = next((its for its, ours in renamed.items() if ours == problem.input), problem.input)
        kind = _TYPES.get(problem.code, "custom_validation_failed")
        error = _error(kind, problem.message, name or "", {"input_name": name} if name else {})
        by_node[problem.node]["errors"].append(error)
    return by_node


def _error(kind: str, message: str, details: str, extra: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": kind, "message": message, "details": details, "extra_info": extra}
