"""What an operator reads from survival curves, and the root from their totals, with the rules off and on."""

from unittest import mock

import numpy as np
import pandas as pd
import pytest

from gradmesh_core.errors import InputError
from gradmesh_core.jobs.survival import intervals
from parties import NO_RULES, Parties

JOB = {"kind": "survival", "time": "t", "event": "e", "by": "g", "min_count": 1}
K = 5


def patients(rows=240, seed=0):
    rng = np.random.default_rng(seed)
    columns = {"t": rng.exponential(300, rows), "e": rng.integers(2, size=rows), "g": np.arange(rows) % 2}
    return pd.DataFrame(columns | {"at": rng.integers(3, size=rows)})


def run(frame, rules=True, **options):
    sites = {f"site{i}": own.drop(columns="at") for i, own in frame.groupby("at")}
    return (Parties() if rules else Parties(NO_RULES)).run(sites, **JOB | options)


def content(frame, rules=True, **options):
    return run(frame, rules, **options).result.content


def test_no_time_of_a_row_is_in_the_result():
    frame = patients()
    for rules, shown in ((False, frame.e.sum()), (True, 0)):
        times = {time for curve in content(frame, rules).curves for time in curve.time}
        assert len(times & set(frame.t[frame.e == 1])) == shown
        assert (frame.t.max() in times) != rules


def test_subtraction_gives_nothing_as_rows_can_move_with_no_change_to_any_curve():
    """Pooled curve, groups' curves, Greenwood's sums and numbers at risk are all the same for both tables."""
    frame = patients()
    moved = frame.assign(t=frame.t.round(1).clip(lower=0.01) + 0.001 * np.sign(frame.t - frame.t.round(1)))
    assert (moved.t != frame.t).all()
    assert content(moved).curves == content(frame).curves
    assert content(moved, rules=False).curves != content(frame, rules=False).curves


@pytest.mark.parametrize("event", [0, 1])
def test_the_longest_follow_up_leaves_no_trace(event):
    frame = patients().assign(t=lambda own: own.t.clip(upper=400))
    frame.loc[0, "e"] = event
    near, far = (frame.assign(t=frame.t.mask(frame.index == 0, time)) for time in (457.0, 9131.0))
    assert content(near) == content(far)
    assert content(far, rules=False).curves[0].time[-1] == 9131


def test_the_log_rank_test_does_not_give_the_one_time_that_is_not_known():
    frame = patients().assign(t=lambda own: np.where(own.e == 1, np.ceil(own.t), 2000.0))
    frame.loc[0, "e"] = 0

    def tests():
        tables = [frame.assign(t=frame.t.mask(frame.index == 0, time)) for time in (201.0, 202.0, 203.0)]
        return {content(table).log_rank.statistic for table in tables}

    assert len(tests()) < 3
    with mock.patch("gradmesh_core.jobs.survival.log_rank.DECIMALS", 12):
        assert len(tests()) == 3


@pytest.mark.parametrize("seed", range(4))
def test_no_site_can_take_its_own_rows_from_an_interval_and_be_left_with_a_few(seed):
    frame = patients(400, seed).assign(at=np.random.default_rng(seed).choice(3, 400, p=[0.7, 0.2, 0.1]))

    def fewest_outside_a_site(rules):
        found = []
        with mock.patch.object(intervals, "_histogram", side_effect=intervals._histogram) as made:
            run(frame.assign(e=1), rules, by=None, min_count=K)
        ((pieces, _, last_pieces, _),) = [call.args for call in made.call_args_list if call.args[2]]
        interval = np.searchsorted(pieces[last_pieces[:-1], 1], frame.t)
        for _, own in frame.groupby(interval):
            assert len(own) >= K
            found += [rows for site in range(3) if (rows := (own["at"] != site).sum())]
        return min(found)

    assert fewest_outside_a_site(rules=False) == 1
    assert fewest_outside_a_site(rules=True) >= K


@pytest.mark.parametrize("root", range(3))
def test_a_large_site_cannot_use_its_own_rows_to_close_in_on_those_of_others(root):
    frame = patients(3000).assign(e=1, at=root)
    frame.loc[:39, "at"] = (root + 1 + np.arange(40) % 2) % 3
    others = frame.t[:40].to_numpy()

    def closest_look(rules):
        with mock.patch.object(intervals, "_own_counts", side_effect=intervals._own_counts) as counted:
            run(frame, rules, by=None, min_count=K)
        ranges = np.concatenate([call.args[1] for call in counted.call_args_list])
        widths = [min(high - low for low, high in ranges if low < time <= high) for time in others]
        return np.median(widths / others)

    assert closest_look(rules=False) < 0.03
    assert closest_look(rules=True) > 0.12


def test_a_group_made_of_one_row_has_no_curve_and_no_count():
    frame = patients().assign(g=lambda own: np.where(own.index == 7, "her", "rest"))
    her = content(frame, rules=False).curves[1]
    assert (her.name, her.time[-1]) == ("her", frame.t[7])
    assert [(curve.name, curve.rows) for curve in content(frame, levels={"g": ["her"]}).curves] == [
        ("rest", 240)
    ]


def test_a_few_events_look_like_none_and_no_total_gives_them_back():
    def with_events(count):
        frame = patients()
        frame.loc[frame.g == 1, "e"] = (np.arange(120) < count) * 1
        return frame

    assert content(with_events(2), rules=False).curves[2].events == 2
    found = run(with_events(2)).result
    assert [(curve.name, curve.events is None) for curve in found.content.curves] == [
        ("0", False),
        ("1", True),
    ]
    none = run(with_events(0)).result
    assert (found.content, found.warnings) == (none.content, none.warnings)
    with pytest.raises(InputError, match="under 5 events or censored rows"):
        run(with_events(2).query("g == 1"), by=None)


def test_a_few_censored_rows_are_not_the_rows_less_the_events():
    one, three = (patients().assign(e=(np.arange(240) >= count) * 1) for count in (1, 3))
    assert content(three, rules=False, by=None).curves[0].events == 237
    found = run(three, by=None).result
    assert found.content == content(one, by=None) and found.content.curves[0].events is None
    assert "they count as events; its curve is too low by up to 0.033" in found.warnings[-1]
