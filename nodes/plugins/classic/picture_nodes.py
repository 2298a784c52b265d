"""The classes in ComfyUI's `nodes` that packs build their own loaders and savers on."""

from typing import TYPE_CHECKING, Any

from torch import Tensor

from graph.files import stamp

from ... import images as ours

if TYPE_CHECKING:
    from .host import Host


def picture_nodes(host: "Host") -> dict[str, type]:
    class SaveImage:
        RETURN_TYPES, FUNCTION, OUTPUT_NODE, CATEGORY = (), "save_images", True, "image"
        type, prefix_append, compress_level = "output", "", 4
        output_dir = str(host.folders.directory("output"))

        @classmethod
        def INPUT_TYPES(cls) -> dict[str, Any]:
            prefix = "STRING", {"default": "ComfyUI"}
            return {"required": {"images": ("IMAGE",), "filename_prefix": prefix}}

        def save_images(
            self, images: Tensor, filename_prefix: str = "ComfyUI", *_: object, **__: object
        ) -> dict[str, Any]:
            prefix = filename_prefix + self.prefix_append
            files = ours.write_pictures(host.context(), images, self.type, prefix)
            return {"ui": {"images": [file._asdict() for file in files]}}

    class PreviewImage(SaveImage):
        type, output_dir = "temp", str(host.folders.directory("temp"))

        @classmethod
        def INPUT_TYPES(cls) -> dict[str, Any]:
            return {"required": {"images": ("IMAGE",)}}

    class LoadImage:
        RETURN_TYPES, FUNCTION, CATEGORY = ("IMAGE", "MASK"), "load_image", "image"

        @classmethod
        def INPUT_TYPES(cls) -> dict[str, Any]:
            return {"required": {"image": (host.folders.names("input"), {"image_upload": True})}}

        @classmethod
        def IS_CHANGED(cls, image: str, **_: object) -> object:
            return stamp(host.folders.find("input", image))

        def load_image(self, image: str) -> tuple[Tensor, Tensor]:
            context = host.context()
            return ours.load_image(context, context.folders.find("input", image))

    return {each.__name__: each for each in (SaveImage, PreviewImage, LoadImage)}
