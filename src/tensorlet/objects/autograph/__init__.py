"""AutoGraph: Python's control flow on tensors becomes If and While nodes while a function is traced.

A function is rewritten in place, and no statement moves into another function. Wherever no tensor decides, the new
code therefore does just what the old would. A construct that a tensor does decide is "staged": its blocks run once
each, into graphs of their own.

    conversion                   which functions are converted, and the cache
    sources                      a function's syntax tree, and code from a tree
    jumps, liveness, rewriting   the new tree
    operators                    what the new code calls, with frames, branches, loops and iterables behind it
"""
