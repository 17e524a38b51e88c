from tensorlet.base.caches import Bounded


def test_the_oldest_items_make_way():
    cache = Bounded(8)
    for number in range(100):
        assert cache.add(number, -number) == -number
        assert len(cache) <= 8 and list(cache) == list(range(number + 1 - len(cache), number + 1))
    assert len(cache) > 6


def test_the_first_item_under_a_key_stays():
    cache = Bounded(2)
    assert (cache.add("key", 1), cache.add("key", 2)) == (1, 1)
