"""Programs that run on TensorFlow and on the stand-in alike. Each case writes files, and reads those of either."""
