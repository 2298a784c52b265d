"""Times every node, and a photograph's whole way through a workflow."""
