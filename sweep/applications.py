"""The smallest member of each `keras.applications` family, on a small image, giving logits."""

import inspect
from functools import partial
from typing import Any

from sweep.recipes import LIBRARIES, add, pixels

FAMILIES = {
    "convnext": ("ConvNeXtTiny", 64),
    "densenet": ("DenseNet121", 64),
    "efficientnet": ("EfficientNetB0", 64),
    "efficientnet_v2": ("EfficientNetV2B0", 64),
    "inception_resnet_v2": ("InceptionResNetV2", 107),
    "inception_v3": ("InceptionV3", 107),
    "mobilenet": ("MobileNet", 64),
    "mobilenet_v2": ("MobileNetV2", 64),
    "mobilenet_v3": ("MobileNetV3Small", 64),
    "nasnet": ("NASNetMobile", 64),
    "regnet": ("RegNetY002", 64),
    "resnet": ("ResNet50", 64),
    "resnet_rs": ("ResNetRS50", 64),
    "resnet_v2": ("ResNet50V2", 64),
    "vgg16": ("VGG16", 32),
    "vgg19": ("VGG19", 32),
    "xception": ("Xception", 71),
}
NOT_FAMILIES = {"imagenet_utils", "resnet50"}


def classify(name: str, k: Any, x: Any) -> Any:
    build = getattr(k.applications, name)
    model = build(weights=None, input_shape=tuple(x.shape[1:]), classes=20, classifier_activation=None)
    if name.startswith("VGG"):  # With nothing to normalise it, the signal would shrink at every ReLU.
        model.set_weights([weight * 2**0.5 for weight in model.get_weights()])
    return model(x)


for family, (member, size) in FAMILIES.items():
    library = "keras3" if hasattr(LIBRARIES["keras3"].applications, family) else "tf_keras"
    add("applications", member, pixels(size, size, 3), partial(classify, member), only=library, tolerance=1e-3)


def uncovered() -> list[str]:
    modules = (inspect.getmembers(k.applications, inspect.ismodule) for k in LIBRARIES.values())
    found = {name for members in modules for name, _ in members}
    return [f"applications/{name}" for name in sorted(found - FAMILIES.keys() - NOT_FAMILIES)]
