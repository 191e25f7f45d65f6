"""Work that is too large is refused before it starts, and work that is not comes to an end."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.fitting import engines, rows
from credibly.inference import chains
from credibly.posterior.fit import fit_of
from credibly.runtime import cgroup_limits, listening


def with_levels(rng, rows, levels):
    table = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "y"])
    return table.assign(g=[f"L{row % levels}" for row in range(rows)])


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize(
    ("right", "said"),
    [
        ("s(x, by=g)", "limit is 50"),
        ("x + g", "limit is 5,000"),
        ("x; noise ~ g", "limit is 5,000"),
        ("poly(x, 4):g", "limit is 20,000"),
    ],
)
def test_too_many_levels_are_refused_before_any_work(rng, right, said, gaps):
    table, stages = with_levels(rng, 10_004, 5002), []
    table["x"] = table["x"].mask(gaps & (table.index == 0))
    with listening(lambda stage, _: stages.append(stage)), pytest.raises(ValueError, match=said):
        cr.fit(f"y ~ {right}", table)
    assert not stages


@pytest.mark.parametrize(
    ("right", "said"),
    [
        ("s(x, by=g, k=200)", "curves have .* the limit is 5,000"),
        ("(g | h) + (0 + poly(x, 5) | h)", "31"),
    ],
)
def test_limits_hold_for_sums_of_terms(rng, right, said):
    with pytest.raises(ValueError, match=said):
        cr.fit(f"y ~ {right}", with_levels(rng, 5200, 26).assign(h=np.arange(5200) % 5))


ELEVEN = list("abcdefhijkl")


@pytest.mark.parametrize(
    ("formula", "said"),
    [
        (f"y ~ (0 + {' + '.join(ELEVEN)} | g)", "Each g has 11 correlated coefficients"),
        (f"y ~ {' * '.join(ELEVEN)}", "2,046 simpler terms .* limit is 1,022"),
        ("label ~ a", "More than 100 classes"),
    ],
)
def test_what_would_stall_is_refused_before_any_work(rng, formula, said):
    table, stages = pd.DataFrame(rng.normal(size=(303, 12)), columns=[*ELEVEN, "y"]), []
    table = table.assign(g=np.arange(303) % 9, label=[f"c{row % 101}" for row in range(303)])
    with listening(lambda stage, _: stages.append(stage)), pytest.raises(ValueError, match=said):
        cr.fit(formula, table, method="mcmc")
    assert not stages


@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
def test_many_classes_are_fitted_by_laplace(rng, monkeypatch):
    monkeypatch.setattr(engines, "MOST_SAMPLED_CLASSES", 3)
    model = cr.fit("g ~ x", with_levels(rng, 200, 4), random_state=0)
    assert model.method_ == "laplace"
    assert any("too slow to sample" in note for note in model.notes_)


def test_each_interaction_is_orthogonal_to_its_margins(rng):
    table = pd.DataFrame(rng.normal(3, 1, size=(40, 7)), columns=list("abcdefy"))
    fit = fit_of(cr.fit("y ~ a*b*c*d*e*f", table))
    design = fit.posterior.design
    correlation = np.corrcoef(design.matrix(fit.encode(table).values).T)
    sources = design.products.sources
    is_margin = np.array(
        [[inner < outer and len(outer) < 6 for inner in sources] for outer in sources]
    )
    assert np.abs(correlation[is_margin]).max() < 1e-8


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces it")
def test_a_limit_on_the_address_space_is_respected():
    code = """if True:
        import resource
        from credibly.runtime import require_memory
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + 10**8,) * 2)
        require_memory(5e7, "This")
        require_memory(2e8, "That")
    """
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "DataError: That would need about 0.2 GB" in ended.stderr


def test_the_limits_of_a_cgroup_and_of_those_above_it_are_found(tmp_path):
    written = {
        "jobs/7/memory.max": "max",
        "jobs/memory.max": "100",
        "other/memory.max": "1",
        "memory/batch/memory.limit_in_bytes": "200",
    }
    for name, text in written.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroup_limits("4:memory:/batch\n3:cpu:/other\n0::/jobs/7\n", tmp_path) == [200, 100]


def test_running_out_of_memory_is_a_refusal(rng, monkeypatch):
    monkeypatch.setattr(rows, "summary_of_rows", lambda *_: np.empty(2**59))
    with pytest.raises(cr.DataError, match="ran out of memory"):
        cr.fit("y ~ x", with_levels(rng, 20, 2))


def test_the_sampler_starts_outside_the_funnel_at_the_mode(rng):
    """The years' effects can pass through all the rows of any one state, whose noise is then 0."""
    state, year = np.divmod(np.arange(319), 11)
    noise = np.where(state % 2, 0.1, 0.3)
    y = rng.normal(size=29)[state] + rng.normal(size=11)[year] + rng.normal(0, noise)
    table = pd.DataFrame({"state": state.astype(str), "year": year.astype(str), "y": y})
    formula = "y ~ state + year; noise ~ 0 + state"
    with pytest.warns(cr.FitWarning, match="not converged"):
        model = cr.fit(formula, table, warmup=0, draws=20, random_state=0)
    found = model.summary().filter(like="noise~", axis=0)["mean"]
    assert np.abs(found.to_numpy() - np.log(noise[::11])).max() < 1.5


def test_a_run_of_costly_steps_is_not_doubled(rng, monkeypatch):
    monkeypatch.setattr(chains, "MOST_EVALUATIONS", 500)
    diagnose, apart = chains.diagnose, np.arange(8)[:, None, None]  # so that the chains never agree
    monkeypatch.setattr(
        chains, "diagnose", lambda values, names, **more: diagnose(values + apart, names, **more)
    )
    with pytest.warns(cr.FitWarning, match="not converged after 500 steps"):
        cr.fit("y ~ x", with_levels(rng, 50, 2), family="student_t", warmup=20, random_state=0)
