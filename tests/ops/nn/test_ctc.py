import numpy as np

from tests.ops.harness import suite
from tests.ops.records import case, record, rejects


@record("CTCGreedyDecoder")
def _(g):
    for dtype in g.dtypes():
        for merge in False, True:
            yield case(inputs=g.array((12, 3, 4), dtype), sequence_length=[12, 0, 7], merge_repeated=merge)
    ties = np.rint(g.array((12, 2, 4), low=0, high=1))
    for blank in 0, -2:
        yield case(inputs=ties, sequence_length=[12, 9], blank_index=blank, merge_repeated=True)
    yield case(inputs=ties, sequence_length=[0, 0])
    yield rejects(inputs=ties, sequence_length=[13, 2])
    yield rejects(inputs=ties, sequence_length=[3])
    yield rejects(inputs=ties, sequence_length=[3, 3], blank_index=4)
    yield rejects(inputs=ties[0], sequence_length=[3, 3])


@record("CTCBeamSearchDecoder")
def _(g):
    for dtype in g.dtypes():
        for width, paths, classes in (1, 1, 5), (3, 3, 3), (4, 2, 6), (10, 4, 4), (100, 3, 12):
            given = {"inputs": g.array((20, 12, classes), dtype), "sequence_length": g.array((12,), np.int32, 3, 21)}
            checked = case(**given, beam_width=width, top_paths=paths, merge_repeated=width % 2 == 0)
            yield checked.within(1e-5, 1e-5, "TensorFlow adds log probabilities in float32")
    logits = g.array((4, 2, 3))
    yield case(inputs=logits, sequence_length=[0, 4], beam_width=4, top_paths=1)
    yield rejects(inputs=logits, sequence_length=[0, 4], beam_width=4, top_paths=2)
    yield rejects(inputs=logits, sequence_length=[4, 4], beam_width=2, top_paths=3)
    yield rejects(inputs=logits, sequence_length=[5, 4], beam_width=2, top_paths=1)


@record("CTCLoss")
def _(g):
    def problem(labels, lengths, dtype=np.float32):
        return {
            "inputs": g.array((8, len(labels), 5), dtype),
            "labels_indices": np.int64([(row, i) for row, given in enumerate(labels) for i in range(len(given))]),
            "labels_values": np.int32([label for given in labels for label in given]),
            "sequence_length": lengths,
        }

    labels = [[0, 1, 1, 3], [2], [3, 3, 3]]
    for dtype in g.dtypes():
        checked = case(**problem(labels, [8, 1, 6], dtype))
        yield checked.within(1e-5, 1e-5, "TensorFlow adds log probabilities in float32")
    yield case(**problem(labels, [8, 5, 6]), preprocess_collapse_repeated=True)
    yield case(**problem(labels, [8, 5, 6]), ctc_merge_repeated=False)
    yield case(**problem(labels, [4, 1, 3]))  # no room for the blanks between repeats
    yield case(**problem(labels, [3, 0, 6]), ignore_longer_outputs_than_inputs=True)
    yield case(**problem([[1, 2, 4], [4], [0]], [8, 5, 6]))
    yield rejects(**problem([[1], []], [8, 5]))
    yield rejects(**problem(labels, [3, 5, 6]))
    yield rejects(**problem(labels, [9, 5, 6]))
    yield rejects(**problem([[1, 4, 2]], [8]))
    yield rejects(**problem([[-1]], [8]))


test_op = suite(__name__)
