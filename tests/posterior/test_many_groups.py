"""The model file of a fit with thousands of groups."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr


@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
def test_pooled_imputations_save_few_draws_of_the_groups(rng, tmp_path):
    group, x = np.arange(3000) % 1000, rng.normal(size=3000)
    y = x + rng.normal(size=1000)[group] + rng.normal(size=3000)
    table = pd.DataFrame({"y": y, "x": np.where(rng.random(3000) < 0.05, np.nan, x), "g": group})
    model = cr.fit("y ~ x + (1 | g)", table, random_state=0)
    assert "pools" in " ".join(model.notes_)
    model.save(path := tmp_path / "model")
    assert path.stat().st_size < 3e6  # all 4,000 draws would take 32 MB

    again, new = cr.load(path), table[:20].assign(g=np.arange(990, 1010))
    pd.testing.assert_frame_equal(again.summary(), model.summary())
    np.testing.assert_array_equal(again.predict(new), model.predict(new))
    np.testing.assert_array_equal(again.predict_interval(new), model.predict_interval(new))
    moments = [each.group_effects()[["mean", "sd"]] for each in (again, model)]
    np.testing.assert_allclose(*moments, atol=1e-5)
    # Each row helped to impute the others, so the draws can't leave it out.
    assert "log_likelihood" not in again.to_datatree(table[:20])
    with pytest.raises(ValueError, match="Fit it again"):
        again.partial_fit(table.dropna()[:50])
