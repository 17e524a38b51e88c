"""`tensorlet serve`: TensorFlow Serving's protocols, flags and config files.

`rpc` and `rest` are the two ports. Both hand requests to `service`, which finds a version in `catalog`, has `calls` say
what to run, and waits for a thread of `scheduling`. `server` puts one process together, and `workers` runs several.
"""
