"""ComfyUI's names and formats, translated at the edge so that the core never meets them."""
