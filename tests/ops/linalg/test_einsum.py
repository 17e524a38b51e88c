from tests.ops.harness import suite
from tests.ops.records import case, record, rejects

EQUATIONS = {
    "abc,cde->abde": [(2, 3, 4), (4, 2, 5)],
    "aecd,abcd->acbe": [(2, 5, 3, 4), (2, 6, 3, 4)],
    "acbe,aecd->abcd": [(2, 3, 6, 5), (2, 5, 3, 4)],
    "abcd,cde->abe": [(2, 3, 4, 2), (4, 2, 5)],
    "...a,ab->...b": [(2, 3, 4), (4, 5)],
    "...ij,...jk->...ik": [(2, 1, 3, 4), (5, 4, 2)],
    "i...j,j...->...i": [(2, 3, 4), (4, 5, 1)],
    "...,...->...": [(2, 1), (3,)],
    "i,j->ji": [(3,), (4,)],
    "i,i->": [(3,), (3,)],
    "ij,ij->ij": [(2, 3), (2, 3)],
    ",->": [(), ()],
    "ab,cd->d": [(2, 3), (4, 5)],
    "iij,jk->kii": [(3, 3, 2), (2, 4)],
    "ij,jk->ki": [(2, 0), (0, 3)],
    "bij,bjk->bik": [(0, 2, 3), (0, 3, 4)],
    "ijk->kij": [(2, 3, 4)],
    "ii->": [(4, 4)],
    "ijii->ji": [(3, 2, 3, 3)],
    "ij->ijiji": [(2, 3)],
    "...i->...": [(2, 3, 4)],
}
INVALID = {
    "ij,jk->ik": [(2, 3), (4, 5)],
    "bi,bi->b": [(1, 3), (2, 3)],
    "ij->i": [(2, 3, 4)],
    "...i->i": [(2, 3)],
    "ii->i": [(2, 3)],
    "...i,...i->...": [(2, 3), (4, 3)],
    "ij,jk": [(2, 3), (3, 4)],
}


@record("Einsum")
def _(g):
    for dtype in g.dtypes():
        yield case(inputs=[g.array((2, 3, 4), dtype, 0, 2), g.array((2, 5, 4), dtype, 0, 2)], equation="bij,bkj->bik")
    for make, table in ((case, EQUATIONS), (rejects, INVALID)):
        for equation, shapes in table.items():
            yield make(inputs=[g.array(shape) for shape in shapes], equation=equation)


test_op = suite(__name__)
