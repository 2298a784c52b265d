"""The annotators' networks, under the key names of their published files."""
