"""Port types that a class alone does not name, and inputs that many nodes share.

Any class is a port type as it stands: `Model`, `Clip`, `Vae`, `ControlNet`, `Conditioning` and
`Latent` from `diffusion` give MODEL, CLIP, VAE, CONTROL_NET, CONDITIONING and LATENT.
"""

from typing import Annotated

from torch import Tensor

from graph import Port, Range, Widget

MAX_SIDE = 16384
MAX_BATCH = 4096

Image = Annotated[Tensor, Port("IMAGE")]
"""float32 [batch, height, width, channels] from 0 to 1, on the CPU."""

Mask = Annotated[Tensor, Port("MASK")]
"""float32 [batch, height, width] on the CPU, where 1 means repaint."""

Seed = Annotated[int, Range(0, 2**64 - 1), Widget("seed"), "The same seed gives the same noise."]
Prompt = Annotated[str, Widget("multiline")]
Fraction = Annotated[float, Range(0, 1, 0.01)]
Side = Annotated[int, Range(1, MAX_SIDE), "In pixels."]
BatchSize = Annotated[int, Range(1, MAX_BATCH), "How many pictures to make at once."]
Start = Annotated[Fraction, "A share of the noise range, not of the steps."]
End = Annotated[Fraction, "0 is pure noise, and 1 the finished picture."]
