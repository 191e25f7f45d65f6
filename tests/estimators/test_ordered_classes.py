"""An ordinal model from `cr.fit`, whose classes are not in sorted order."""

import numpy as np
import pandas as pd
import pytest
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import get_scorer, make_scorer, roc_auc_score

import credibly as cr

PAIN = ["low", "mid", "high"]


def ordinal_fit(rng, classes):
    x = rng.normal(size=300)
    codes = np.digitize(rng.logistic(3 * x), np.linspace(-1.5, 1.5, len(classes) - 1))
    table = pd.DataFrame({"x": x, "y": np.array(classes)[codes]})
    return cr.fit("y ~ x", table, ordered=classes, method="laplace", random_state=0), table, codes


@pytest.mark.parametrize("classes", [PAIN, ["low", "high"]])
def test_scorers_are_right_and_the_classes_stay_in_their_order(classes, rng):
    model, table, codes = ordinal_fit(rng, classes)
    chances = model.predict_proba(table)
    log_score = np.log(chances[np.arange(len(codes)), codes]).mean()
    auc = np.mean([roc_auc_score(codes == k, chances[:, k]) for k in range(len(classes))])
    assert log_score > -0.75
    for scored in (model, FrozenEstimator(model)):
        assert get_scorer("neg_log_loss")(scored, table, table["y"]) == pytest.approx(log_score)
        assert get_scorer("roc_auc_ovr")(scored, table, table["y"]) == pytest.approx(auc)
        assert get_scorer("accuracy")(scored, table, table["y"]) == model.score(table)
        assert scored.classes_.tolist() == classes
        np.testing.assert_array_equal(scored.predict_proba(table), chances)


def test_a_scorer_finds_the_class_that_it_names(rng):
    model, table, codes = ordinal_fit(rng, ["low", "high"])
    scorer = make_scorer(
        lambda y, chance, pos_label: chance.mean(),
        response_method="predict_proba",
        pos_label="high",
    )
    assert scorer(model, table, table["y"]) == pytest.approx(codes.mean(), abs=0.02)


def test_the_shortlist_has_the_coefficients_and_no_threshold(rng):
    model = ordinal_fit(rng, PAIN)[0]
    assert model.shortlist().index.tolist() == ["x"]
