"""`tf.experimental.ExtensionType`: users' own composite tensors."""
