import pytest
from hypothesis import given
from hypothesis import strategies as st
from writing import text

from neardex import Index, NeardexError

FIELDS = {
    "int": {"v": 1, "year": 2019},
    "float": {"v": 1.0, "year": 2020.5},
    "str": {"v": "1", "year": 2021},
    "true": {"v": True, "year": None},
    "null": {"v": None},
    "list": {"v": [1], 'é"': "yes"},
    "missing": {},
}


def fill(index):
    index.add_many((id, text(1), fields) for id, fields in FIELDS.items())
    return index


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ({"v": 1}, "float int"),
        ({"v": "1"}, "str"),
        ({"v": True}, "true"),
        ({"v": None}, "null"),
        ({"v": [True]}, ""),
        ({"v": {"ne": 1}}, "list missing null str true"),
        ({"v": {"in": ["1", True]}}, "str true"),
        ({"v": {"in": [1, [1.0]]}}, "float int list"),
        ({"v": {"not_in": [1, None]}}, "list missing str true"),
        ({"v": {"contains": 1}}, "list"),
        ({"v": {"contains": "1"}}, ""),
        ({"v": {"text": "1"}}, "int str"),
        ({"v": {"text": "true"}}, "true"),
        ({"year": {"gte": 2020, "lt": 2021}}, "float"),
        ({"year": {"gt": 2019}, "v": 1}, "float"),
        ({'é"': "yes"}, "list"),
    ],
)
def test_filters_respect_types(index, where, expected):
    assert [match.id for match in fill(index).query(text(1), where=where)] == expected.split()


def test_the_filter_comes_before_the_limit(index):
    assert [match.id for match in fill(index).query(text(1), where={"v": True}, limit=1)] == [
        "true"
    ]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"year": {"gte": "2020"}}, "another type"),
        ({"year": {"gte": True}}, "a number or a str"),
        ({"year": {"$gte": 1}}, "no operator"),
        ({"year": {}}, "no condition"),
        ({"year": float("nan")}, "nan"),
        ("year=1", "a dict"),
    ],
)
def test_a_filter_that_makes_no_sense_is_an_error(where, message):
    with Index(":memory:") as index, pytest.raises(NeardexError, match=message):
        fill(index).query(text(1), where=where)


keys = st.sampled_from(["v", "year", "eq", "ne", "in", "gt", "text", "\ud800", "\0", 1])
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.binary() | keys,
    lambda inner: st.lists(inner) | st.dictionaries(keys, inner),
)


@pytest.fixture(scope="module")
def filled():
    with Index(":memory:") as index:
        yield fill(index)


@given(values | st.dictionaries(keys, values))
def test_any_filter_gives_a_result_or_one_of_our_errors(filled, where):
    try:
        matches = filled.query(text(1), where=where)
    except NeardexError as error:
        assert isinstance(error, ValueError | TypeError)
    else:
        assert {match.id for match in matches} <= FIELDS.keys()


def test_the_order_of_the_keys_makes_no_difference(index):
    index.add("mine", text(1), {"tenant": 1, "year": 2024})
    index.add("theirs", text(1), {"tenant": 2, "year": "their secret"})
    conditions = [("year", {"gte": 2020}), ("tenant", 1)]
    for where in (dict(conditions), dict(conditions[::-1])):
        assert [match.id for match in index.query(text(1), where=where)] == ["mine"]
    with pytest.raises(TypeError, match="another type") as caught:
        index.query(text(1), where={"year": {"gte": 2020}})
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("key", ["$or", "$and", "$not"])
def test_a_logical_operator_is_refused(filled, key):
    with pytest.raises(ValueError, match="All of its conditions must hold"):
        filled.query(text(1), where={key: [{"v": 1}, {"v": 2}]})


def test_prune_refuses_to_remove_documents_for_the_type_of_a_value(index):
    index.add_many((str(n), text(n), {"year": year}) for n, year in enumerate(["2023", "2024"]))
    with pytest.raises(TypeError, match=r"'year' with 2024.*text"):
        index.prune(where={"year": {"ne": 2024}})
    assert len(index) == 2
    assert (index.prune(where={"year": {"ne": "2024"}}), list(index)) == (1, ["1"])
