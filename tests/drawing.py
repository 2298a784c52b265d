"""Files as ComfyUI's editor saves them."""


def drawn(*boxes, **fields):
    """Each box is `box(...)`. Its links are numbered here."""
    nodes, links = [], []
    for entry in boxes:
        sockets = []
        for slot, (name, source) in enumerate(entry["inputs"].items()):
            socket = {"name": name.lstrip("~"), "type": "INT", "link": None}
            if name.startswith("~"):
                socket["widget"] = {"name": name[1:]}
            if source:
                socket["link"] = len(links) + 1
                links.append([socket["link"], *source, entry["id"], slot, "INT"])
            sockets.append(socket)
        nodes.append({**entry, "inputs": sockets})
    return {"version": 0.4, "nodes": nodes, "links": links, **fields}


def box(node_id, kind, values=(), inputs=None, **fields):
    """`inputs` gives (node, slot) by name. A name that starts with ~ is a widget's."""
    entry = {"id": node_id, "type": kind, "pos": [10, 40], "widgets_values": values or []}
    return {**entry, "inputs": inputs or {}, "outputs": [{"type": "INT"}], **fields}


def subgraph(name, inputs, result, *boxes):
    """Inside, (-10, slot) is an input. `result` feeds the only output."""
    inner = drawn(*boxes)
    fields = ("id", "origin_id", "origin_slot", "target_id", "target_slot")
    links = [dict(zip(fields, link, strict=False)) for link in inner["links"]]
    links.append(dict(zip(fields, (999, *result, -20, 0), strict=True)))
    return {**inner, "id": name, "links": links, "inputs": [{"name": each} for each in inputs]}
