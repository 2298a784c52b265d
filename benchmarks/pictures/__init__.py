"""Times whole pictures in Sfumato, diffusers and ComfyUI, in turns: see docs/performance.md."""
