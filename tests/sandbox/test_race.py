from benchmarks import race


def test_the_controllers_take_turns_and_each_figure_has_its_median_range_and_ratio():
    order, seconds = [], {"ours": iter([1, 9, 2]), "theirs": iter([4, 5, 3])}

    def work(controller):
        order.append(controller)
        return {"Time": next(seconds[controller])} | ({"Own": 7} if controller == "ours" else {})

    rows = [" ".join(row.split()) for row in race.rows(race.interleaved(work, ["ours", "theirs"], 3))]
    assert order == ["ours", "theirs", "theirs", "ours", "ours", "theirs"]
    assert rows == ["Time 2.0 (1.0 to 9.0) 4.0 (3.0 to 5.0) 0.50", "Own 7.0 (7.0 to 7.0)"]
