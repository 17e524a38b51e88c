"""Teaches a Keras model that reads digits to read mirrored ones: `fine_tune.py FOLDER`.

It is an ordinary TensorFlow script, with no word of Tensorlet. The images are the UCI data set "Optical Recognition
of Handwritten Digits" by E. Alpaydin and C. Kaynak (1998), as distributed with scikit-learn.
"""

import sys
from pathlib import Path

import tensorflow as tf
from sklearn.datasets import load_digits
from tensorflow import keras

folder = Path(sys.argv[1])
keras.utils.set_random_seed(0)
digits = load_digits()
everything = tf.data.Dataset.from_tensor_slices((digits.images.astype("float32")[..., None], digits.target))
training, held_out = everything.take(1500).shuffle(1500).batch(50), everything.skip(1500).batch(99)

model = keras.Sequential(
    [
        keras.Input((8, 8, 1)),
        keras.layers.Rescaling(1 / 16),
        keras.layers.Conv2D(16, 3, padding="same", activation="relu"),
        keras.layers.MaxPooling2D(),
        keras.layers.Flatten(),
        keras.layers.Dropout(0.1),
        keras.layers.Dense(10),
    ]
)
loss_of = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
model.compile(keras.optimizers.Adam(0.01), loss_of, metrics=["accuracy"])
model.fit(training, epochs=5, verbose=0)


def mirrored(images, labels):
    return tf.image.flip_left_right(images), labels


optimizer = keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.02, decay_steps=300))
accuracy = keras.metrics.SparseCategoricalAccuracy()
writer = tf.summary.create_file_writer(str(folder / "logs"))


@tf.function
def step(images, labels):
    with tf.GradientTape() as tape:
        logits = model(images, training=True)
        loss = loss_of(labels, logits)
    gradients = tape.gradient(loss, model.trainable_variables)
    if loss > 2:
        gradients, _ = tf.clip_by_global_norm(gradients, 1.0)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables))
    accuracy.update_state(labels, logits)
    with writer.as_default():
        tf.summary.scalar("loss", loss, step=tf.cast(optimizer.iterations, tf.int64))


before = model.evaluate(held_out.map(mirrored), verbose=0)[1]
for epoch in range(10):
    accuracy.reset_state()
    for images, labels in training.map(mirrored).prefetch(tf.data.AUTOTUNE):
        step(images, labels)
    print(f"epoch {epoch + 1}: {accuracy.result():.0%} right in training")
after = model.evaluate(held_out.map(mirrored), verbose=0)[1]
print(f"held-out mirrored digits: {before:.1%} right before, {after:.1%} after")

writer.close()
model.save(folder / "mirrored.keras")
model.export(str(folder / "saved_model"), verbose=False)
