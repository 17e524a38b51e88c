"""mtcnn: the faces in scikit-image's photograph of an astronaut, and in a mirrored, smaller copy."""

import json
from importlib.metadata import distribution

from mtcnn import MTCNN
from mtcnn.utils.images import load_image

image = load_image(str(distribution("scikit-image").locate_file("skimage/data/astronaut.png")))
faces = [face for found in MTCNN().detect_faces([image, image[::2, ::-2]]) for face in found]
places = [[*map(int, face["box"]), *(int(n) for xy in face["keypoints"].values() for n in xy)] for face in faces]
print(json.dumps({"answers": places, "numbers": [float(face["confidence"]) for face in faces]}))
