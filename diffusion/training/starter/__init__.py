"""The starter model: procedurally drawn scenes, and the recipe that learns them."""
