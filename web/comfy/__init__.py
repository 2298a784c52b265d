"""The routes and messages that clients written for ComfyUI expect."""
