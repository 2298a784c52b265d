"""The server under load: kills, many small jobs, and workers on Ray."""
