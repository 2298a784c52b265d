"""Each network, written once, on channels-last tensors and with its files' own key names."""
