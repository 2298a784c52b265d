"""Loading plugins: ours, which are typed functions, and packs written for ComfyUI."""
