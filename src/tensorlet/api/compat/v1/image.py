"""`tf.compat.v1.image`. `_inheriting` explains how parameters are written."""

from tensorlet import image as _version2

from ._inheriting import inherit as _inherit

_WITHOUT = " ".join(name for name in dir(_version2) if name.startswith("stateless_") or name == "resize_with_pad")
_SOURCES = {
    "tensorlet.tf_functions.version1": (
        "ResizeMethod draw_bounding_boxes extract_glimpse resize resize_area resize_bicubic resize_bilinear "
        "resize_image_with_pad resize_nearest_neighbor"
    )
}
_PARAMETERS = {
    "extract_image_patches": "images ksizes>sizes= strides= rates= padding= name= sizes=",
    "crop_and_resize": (
        "image boxes box_ind>box_indices= crop_size= method='bilinear' extrapolation_value=0 name= box_indices="
    ),
}
_ALIASES = {
    "sample_distorted_bounding_box": "tensorlet.tf_functions.random.crops:sample_distorted_bounding_box_v1",
    "extract_image_patches": "extract_patches",
    "transpose_image": "transpose",
    "resize_image_with_crop_or_pad": "resize_with_crop_or_pad",
    "resize_images": "resize",
}
__getattr__, __dir__, __all__ = _inherit(
    __name__, _version2, without=_WITHOUT, sources=_SOURCES, parameters=_PARAMETERS, aliases=_ALIASES
)
