"""FreeControl (Mo et al., 2024): following a picture's layout with no trained control network.

An analysis finds the principal components of a UNet's self-attention keys for some concept. In
those components a guide picture and a sampled one are comparable, whatever their looks, so the
sampler can descend the gradient of their difference.
"""
