"""`tf.image`."""

from tensorlet.api import lazy_names as _lazy_names

_NAMES = {
    "tensorlet.tf_functions.random.crops": "sample_distorted_bounding_box stateless_sample_distorted_bounding_box",
    "tensorlet.tf_functions.image.images": (
        "ResizeMethod central_crop crop_and_resize crop_to_bounding_box extract_glimpse extract_patches "
        "flip_left_right flip_up_down image_gradients pad_to_bounding_box random_crop random_flip_left_right "
        "random_flip_up_down resize resize_with_crop_or_pad resize_with_pad rot90 sobel_edges stateless_random_crop "
        "stateless_random_flip_left_right stateless_random_flip_up_down total_variation transpose"
    ),
    "tensorlet.tf_functions.image.colors": (
        "adjust_brightness adjust_contrast adjust_gamma adjust_hue adjust_saturation convert_image_dtype "
        "grayscale_to_rgb hsv_to_rgb per_image_standardization psnr random_brightness random_contrast random_hue "
        "random_saturation rgb_to_grayscale rgb_to_hsv rgb_to_yiq rgb_to_yuv ssim ssim_multiscale "
        "stateless_random_brightness stateless_random_contrast stateless_random_hue stateless_random_saturation "
        "yiq_to_rgb yuv_to_rgb"
    ),
    "tensorlet.tf_functions.image.image_files": (
        "adjust_jpeg_quality decode_bmp decode_gif decode_image decode_jpeg decode_png encode_jpeg encode_png "
        "extract_jpeg_shape is_jpeg random_jpeg_quality stateless_random_jpeg_quality"
    ),
    "tensorlet.tf_functions.image.boxes": (
        "combined_non_max_suppression draw_bounding_boxes non_max_suppression non_max_suppression_overlaps "
        "non_max_suppression_padded non_max_suppression_with_scores"
    ),
    "tensorlet.tf_functions.plain_ops": "decode_and_crop_jpeg decode_webp",
}
__getattr__, __dir__, __all__ = _lazy_names(__name__, _NAMES)
