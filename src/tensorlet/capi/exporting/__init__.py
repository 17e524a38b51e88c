"""`tensorlet export`: a model's programs, written out as a C library that needs neither Python nor LLVM.

`entries` traces each signature whole, and `covering` compiles it for enough patterns of shapes. `encoding` and
`constants` turn those programs into bytes and `tables` indexes them, for the C in `native/`. `library` builds it all.
"""
