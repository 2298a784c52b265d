"""Running packs that were written for ComfyUI, unmodified."""
