import unicodedata

import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record


@record("UnicodeScript")
def _(g):
    # Characters newer than Python's tables may be in only one of RE2's and ICU's.
    yield case(input=np.int32([code for code in range(0, 0x20100, 3) if unicodedata.category(chr(code)) != "Cn"]))
    yield case(input=np.int32([[-1, 0x378, 0x10FFFF], [0x110000, 2**31 - 1, -(2**31)]]))
    yield case(input=np.int32(97))
    yield case(input=np.int32([]))


test_op = suite(__name__)
