import pytest

from esstack.core.errors import DataError
from esstack.core.settings import Settings
from esstack.data.query_log import popular_queries
from esstack.data.tables.table import Dialect
from esstack.server.click_log import ClickLog

DIALECT = Dialect.of(Settings(), "us")


def popular_in(path, text):
    path.write_text(text, encoding="utf-8")
    return popular_queries(path, DIALECT)


def test_people_are_counted_and_not_their_searches(tmp_path):
    rows = [f"u{n},{'Red  Mug' if n else 'red mug'}" for n in range(5)] + [f"u{n},four" for n in range(4)]
    rows += ["u1,one fan", ",nobody"] * 9
    assert popular_in(tmp_path / "log.csv", "\n".join(["User ID,query", *rows])) == {"red mug": 5}


def test_a_column_of_users_comes_before_one_of_searches(tmp_path):
    report = 'Search term,Searches,Users\nmug,"2,400","1,200"\nrare,90,4\n'
    assert popular_in(tmp_path / "report.csv", report) == {"mug": 1200}


def test_lines_count_where_nobody_is_told_apart(tmp_path):
    assert popular_in(tmp_path / "log.txt", "mug\n" * 5 + "rare\n" * 4) == {"mug": 5}


@pytest.mark.parametrize("personal", ["ann@example.com", "call (555) 123-4567", "4111 1111 1111 1111"])
def test_personal_data_is_left_out_however_often_it_was_typed(tmp_path, personal):
    assert popular_in(tmp_path / "log.csv", f"query,count\n{personal},50\nrtx 4090,9\n") == {"rtx 4090": 9}


def test_the_services_own_log_counts_clients(tmp_path, caplog):
    path = tmp_path / "clicks.jsonl"
    log = ClickLog(path)
    assert popular_queries(path, DIALECT) == {}
    for number in range(5):
        log.search("anonymous", "", ["a"], 0, {})
        log.search("paged", "fan", ["a"], number, {})
    assert popular_queries(path, DIALECT) == {}
    assert "needs 5 different people" in caplog.text
    for number in range(5):
        log.search("mug", f"shopper-{number}", ["a"], 0, {})
    assert popular_queries(path, DIALECT) == {"mug": 5}


def test_a_log_that_cannot_be_used_is_named(tmp_path):
    with pytest.raises(DataError, match="no query log at"):
        popular_queries(tmp_path / "missing.csv", DIALECT)
    with pytest.raises(DataError, match="header `query`"):
        popular_in(tmp_path / "log.csv", "day,users\nmonday,5\n")
