"""Batch inference, which `tensorlet predict` runs. Nothing here is public.

`driver` turns a job into `tasks`: one to divide each input file into parts, and one to score each part into a shard.
They run in this process or, through `cluster`, on Dask workers. `folder` knows which shards are there already.
"""
