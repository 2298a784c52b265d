from benchmarks.nodes.cases import USUAL, Call, cases
from nodes import built_in_nodes


def test_every_node_has_a_case_that_fits_its_signature():
    registry = built_in_nodes()
    waiting = [call for node in registry.values() for _, call in cases(node, USUAL, registry)]
    assert {call.type for call in waiting} == set(registry)
    while waiting:
        call = waiting.pop()
        ports = registry[call.type].inputs
        assert {name for name in ports if ports[name].required} <= set(call.inputs) <= set(ports)
        waiting += [value for value in call.inputs.values() if isinstance(value, Call)]
