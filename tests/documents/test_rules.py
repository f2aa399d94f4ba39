import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from douane.components.documents.graph import Entity, check_relations
from douane.components.documents.rules import correct

CONTAINER = Entity(kind="code", rule="iso6346", shapes=["@@@@#######"])
NUMBER, DATE = Entity(kind="number", units={"kg": 1, "t": 1000}), Entity(kind="code", rule="date")
COUNTRY, HS = Entity(rule="country"), Entity(kind="code", rule="hs")
PORTS = Entity(words=["Southampton", "Rotterdam", "Terminal A", "Terminal B"])


@pytest.mark.parametrize(
    ("entity", "raw", "certainty", "value", "status"),
    [
        (CONTAINER, "MSKU 9O70323", 0.5, "MSKU9070323", "Valid"),
        (CONTAINER, "MSKU907032", 1, None, "Invalid"),
        (NUMBER, "1.250,5 kg", 1, "1250.5", "Valid"),
        (NUMBER, "1,250.5", 1, "1250.5", "Valid"),
        (NUMBER, "2,5 t", 1, "2500.0", "Valid"),
        (NUMBER, "1,250", 1, None, "Ambiguous"),
        (NUMBER, "12 l", 1, None, "Invalid"),
        (NUMBER, "1250", 0.5, "1250", "Uncertain"),
        (Entity(kind="number", decimal=","), "1,250", 1, "1.250", "Valid"),
        (DATE, "25/O3/2026", 1, "2026-03-25", "Valid"),
        (DATE, "04/03/2026", 1, None, "Ambiguous"),
        (DATE, "31/02/2026", 1, None, "Invalid"),
        (COUNTRY, "Netherlamds", 0.4, "NL", "Valid"),
        (COUNTRY, "Austrlia", 0.4, None, "Ambiguous"),
        (HS, "0203.29", 1, "020329", "Valid"),
        (HS, "0299.99", 1, None, "Invalid"),
        (PORTS, "Southamptan", 0.4, "Southampton", "Valid"),
        (PORTS, "Northampton", 0.99, "Southampton", "Uncertain"),
        (PORTS, "Terminal C", 0.4, None, "Ambiguous"),
        (Entity(kind="code"), "JFZ0397", 0.95, "JFZ0397", "Uncertain"),
        (Entity(kind="code", shapes=["##-####", "###-###"]), "123-456", 1, "123-456", "Valid"),
        (Entity(), " ", 1, None, "Empty"),
    ],
)
def test_a_reading_is_corrected_only_where_that_is_safe(entity, raw, certainty, value, status):
    found = correct(entity, raw, certainty)

    assert (found.raw, found.value, found.status) == (raw, value, status)


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from([CONTAINER, NUMBER, DATE, COUNTRY, HS, PORTS]), st.text("01O9.,-/ |kg٣²é", max_size=14)
)
def test_any_text_gets_a_status_and_a_value_only_with_the_right_one(entity, raw):
    found = correct(entity, raw)

    assert (found.value is not None) == (found.status in ("Valid", "Uncertain"))


@pytest.mark.parametrize(
    ("total", "certainty", "statuses"),
    [("3.50", 1, {"Valid"}), ("3.50", 0.5, {"Valid"}), ("3.60", 1, {"Conflict"})],
)
def test_lines_must_add_up_to_their_total(total, certainty, statuses):
    entities = {"duty": NUMBER, "tax": NUMBER, "total": Entity(kind="number", sum_of=["duty", "tax"])}
    values = {"duty": correct(NUMBER, "1,25"), "tax": correct(NUMBER, "2.25")}
    values["total"] = correct(NUMBER, total, certainty)

    check_relations(entities, values)

    assert {value.status for value in values.values()} == statuses
