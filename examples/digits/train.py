"""Trains the example model with real TensorFlow, and writes `model/` and `sample.npy` beside this file."""

from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from sklearn.datasets import load_digits

HERE = Path(__file__).parent
TRAINING_IMAGES = 1500

keras.utils.set_random_seed(0)
digits = load_digits()
images, labels = digits.images.astype(np.float32), digits.target

model = keras.Sequential(
    [
        keras.Input((8, 8)),
        layers.Reshape((8, 8, 1)),
        layers.Rescaling(1 / 16),
        layers.Conv2D(16, 3, padding="same", activation="relu"),
        layers.MaxPooling2D(),
        layers.Conv2D(16, 3, padding="same", activation="relu"),
        layers.Flatten(),
        layers.Dense(10, activation="softmax"),
    ]
)
model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(images[:TRAINING_IMAGES], labels[:TRAINING_IMAGES], epochs=40, verbose=0)
_, accuracy = model.evaluate(images[TRAINING_IMAGES:], labels[TRAINING_IMAGES:], verbose=0)


@tf.function(input_signature=[tf.TensorSpec([None, 8, 8], tf.float32, "x")])
def classify(x):
    probabilities = model(x, training=False)
    return {"digit": tf.argmax(probabilities, axis=1), "probabilities": probabilities}


# Saving only the weights and the function leaves out the optimiser's state.
root = tf.Module()
root.weights = [weight.value for weight in model.weights]
tf.saved_model.save(root, str(HERE / "model"), signatures=classify)

sample = slice(TRAINING_IMAGES + 1, TRAINING_IMAGES + 5)
np.save(HERE / "sample.npy", images[sample])
print(f"Accuracy on the {len(images) - TRAINING_IMAGES} held-out images: {accuracy:.1%}")
print(f"The sample's labels: {labels[sample]}; the model's answers: {classify(images[sample])['digit']}")
