import unicodedata

import numpy as np
import re2

from tests.ops.harness import suite
from tests.ops.records import case, record


@record("UnicodeScript")
def _(g):
    # Python, RE2 and ICU each follow a Unicode version of their own, so the newest characters are left out.
    in_re2 = re2.compile(r"[\pL\pM\pN\pP\pS\pZ\pC]").fullmatch
    kinds = {code: unicodedata.category(chr(code)) for code in range(0, 0x20100, 3)}
    known = [code for code, kind in kinds.items() if kind == "Cs" or (kind != "Cn" and in_re2(chr(code)))]
    assert len(known) > 25_000
    yield case(input=np.int32(known))
    yield case(input=np.int32([[-1, 0x378, 0x10FFFF], [0x110000, 2**31 - 1, -(2**31)]]))
    yield case(input=np.int32(97))
    yield case(input=np.int32([]))


test_op = suite(__name__)
