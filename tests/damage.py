"""Seeded damage to JSON documents and to bytes."""

import copy

ODD = [None, True, -1, 0, 2**70, 1.5, 1e308, "", "x", "0", "a.b", "\ud800", "\0", "../x"]
ODD += [[], [[]], [None], ["1", 0], [0] * 6, {}, {"from": "."}, {"value": {}}, {"0": 1}]


def damaged(document, rng):
    """A copy with a few parts dropped, or replaced by odd values or by other parts."""
    holder = [copy.deepcopy(document)]
    for _ in range(rng.randint(1, 3)):
        places = list(_places(holder))
        parent, key = rng.choice(places)
        other, other_key = rng.choice(places)
        choice = rng.random()
        if choice < 0.2 and parent is not holder:
            del parent[key]
        elif choice < 0.3 and isinstance(parent, dict):
            parent[rng.choice([each for each in ODD if isinstance(each, str)])] = parent.pop(key)
        else:
            parent[key] = copy.deepcopy(other[other_key] if choice < 0.5 else rng.choice(ODD))
    return holder[0]


def garbled(data, rng):
    """Cut short, or with a few bytes changed."""
    if rng.random() < 0.3:
        return data[: rng.randrange(len(data))]
    changed = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        changed[rng.randrange(len(data))] = rng.randrange(256)
    return bytes(changed)


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from _places(value[key])
