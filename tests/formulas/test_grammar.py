"""What a formula means, and what is said when it means nothing."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import credibly as cr
from credibly.errors import FormulaError
from credibly.model.formula.algebra import Formula


@pytest.fixture
def table(rng):
    columns = {name: rng.uniform(1, 2, 60) for name in ("y", "a", "b", "body mass")}
    return pd.DataFrame(
        columns
        | {"g": np.tile(["u", "v", "w"], 20), "h": np.repeat(["p", "q"], 30)}
        | {"dose": np.tile([2, 0.5, 10, 0.5], 15)}
    )


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("1", "intercept"),
        ("a + b + a", "intercept|a|b"),
        ("a*b", "intercept|a|b|a:b"),
        ("b:a + a + b", "intercept|a|b|b:a"),
        ("a*b - a", "intercept|b|a:b"),
        ("0 + a", "a"),
        ("-1 + a", "a"),
        ("a - 1", "a"),
        ("g", "intercept|g[v]|g[w]"),
        ("0 + g + h", "g[u]|g[v]|g[w]|h[q]"),
        ("h*a", "intercept|h[q]|a|h[q]:a"),
        ("h + h:a", "intercept|h[q]|h[p]:a|h[q]:a"),
        ("h/a", "intercept|h[q]|h[p]:a|h[q]:a"),
        ("g*h", "intercept|g[v]|g[w]|h[q]|g[v]:h[q]|g[w]:h[q]"),
        ("(a + b + dose)^2", "intercept|a|b|dose|a:b|a:dose|b:dose"),
        (". - g - h - dose", "intercept|a|b|body mass"),
        ("`body mass` + log(a)", "intercept|body mass|log(a)"),
        ("I(a^2 / b) + scale(b) + sqrt(a)", "intercept|I(a^2 / b)|scale(b)|sqrt(a)"),
        ("poly(a, 2)", "intercept|poly(a, 2)[1]|poly(a, 2)[2]"),
        ("factor(dose)", "intercept|dose[2]|dose[10]"),
        ("factor(dose, ref=10)", "intercept|dose[0.5]|dose[2]"),
        ('factor(g, ref="v")', "intercept|g[u]|g[w]"),
    ],
)
def test_terms_are_named_and_coded_as_in_r(table, right, names):
    summary = cr.fit(f"y ~ {right}", table).summary()
    assert summary.index.tolist() == [*names.split("|"), "noise_scale"]


@pytest.mark.parametrize(
    ("right", "names"),
    [
        ("(1 | g)", ["group_scale[g]"]),
        ("(0 + a | g)", ["group_scale[g, a]"]),
        ("(a || g)", ["group_scale[g]", "group_scale[g, a]"]),
        ("(1 | g) + (0 + a | g)", ["group_scale[g]", "group_scale[g, a]"]),
        ("(a | g)", ["group_scale[g]", "group_scale[g, a]", "group_correlation[g, intercept, a]"]),
        ("(1 | h/g)", ["group_scale[h]", "group_scale[h:g]"]),
        ("(1 | g:h) + (1 | dose)", ["group_scale[g:h]", "group_scale[dose]"]),
        ("s(a, by=h, k=5)", ["smooth_scale[s(a):h[p]]", "smooth_scale[s(a):h[q]]"]),
    ],
)
def test_scales_are_named(table, right, names):
    rows = cr.fit(f"y ~ {right}", table, method="map").summary().index.tolist()
    assert rows[rows.index("noise_scale") + 1 :] == names


def test_a_declared_category_gives_the_reference(table):
    import pyarrow as pa

    table["g"] = pd.Categorical(table["g"], ["unseen", "w", "u", "v"])
    for held in (table, pa.table(table), pa.table(table).to_pandas(types_mapper=pd.ArrowDtype)):
        assert cr.fit("y ~ g", held).coef_names_ == ["g[u]", "g[v]"]


def test_a_dot_leaves_out_groupings_and_identifiers(table):
    table = table[["y", "a", "g"]].assign(name=[f"n{k}" for k in range(60)])
    model = cr.fit("y ~ . + (1 | g)", table, method="map")
    assert model.coef_names_ == ["a"]
    assert any("identifiers" in note for note in model.notes_)


@pytest.mark.parametrize(
    ("formula", "marked", "said"),
    [
        ("y ~ a + Dose", "Dose", "Did you mean 'dose'"),
        ("z ~ a", "z", "no column 'z'"),
        ("y ~ body mass", "mass", "backticks"),
        ("log(y) ~ a", "log(y)", 'family="lognormal"'),
        ("cbind(y, a - y) ~ b", "cbind(y, a - y)", "trials="),
        ("Surv(y, a) ~ b", "Surv(y, a)", "event="),
        ("y | trials(a) ~ b", "y | trials(a)", "trials="),
        ("p(y, a) ~ b", "p(y, a)", "trials="),
        ("censored(y, a) ~ b", "censored(y, a)", "censored="),
        ("y ~ a:offset(b)", "offset(b)", "can only be added"),
        ("y ~ C(g)", "C(g)", "factor(x)"),
        ("y ~ np.log(a)", "np.log(a)", "Did you mean log()"),
        ("y ~ a^2", "a^2", "I(a^2)"),
        ("y ~ I(a**2)", "**", "I(x^2)"),
        ("y ~ a + 1 | g", "a + 1 | g", "brackets"),
        ("y ~ a:(1 | g)", "1 | g", "can only be added"),
        ("y ~ (a | g) + (b | g)", "b | g", "twice"),
        ("y ~ log(g)", "g", "holds categories"),
        ("y ~ s(a, bs='cr')", "bs='cr'", "s(x, by=, k=)"),
        ("y ~ s(a, k=5) + s(a, k=9)", "s(a, k=9)", "twice"),
        ("y ~ s(a, k=2)", "2", "from 3 to"),
        ("y ~ poly(dose, 3)", "poly(dose, 3)", "different values"),
        ("y ~ factor(g, ref='z')", "'z'", "'u', 'v' and 'w'"),
        ("y ~ a + y", "y", "target"),
        ("y ~ a + + * b", "*", "Expected a column"),
        ("y ~ __import__('os')", "__import__('os')", "no function"),
    ],
)
def test_an_error_points_at_the_place(table, formula, marked, said):
    with pytest.raises(FormulaError) as caught:
        cr.fit(formula, table)
    message, line, mark = str(caught.value).split("\n")
    assert said in message
    assert line[mark.index("^") : len(mark)] == marked


@pytest.mark.parametrize(
    ("right", "said"),
    [
        ("a + " * 20_000 + "a", "limit is 50,000"),
        ("(" * 5000 + "a" + ")" * 5000, "nested more than 30"),
        ("-" * 5000 + "a", "nested more than 30"),
        ("log(" * 500 + "a" + ")" * 500, "nested more than 30"),
        ("*".join(f"I(a + {k})" for k in range(60)), "limit is 20,000"),
        (":".join(f"poly(I(a + {k}), 9)" for k in range(12)), "limit is 20,000"),
    ],
    ids=range(6),
)
def test_a_formula_that_is_too_large_is_refused(table, right, said):
    with pytest.raises(FormulaError, match=said):
        cr.fit(f"y ~ {right}", table)


def test_a_long_sum_is_not_deep(rng):
    table = pd.DataFrame(rng.normal(size=(20, 1501))).add_prefix("x")
    formula = "x0 ~ " + " + ".join(table.columns[1:])
    assert len(cr.fit(formula, table).coef_) == 1500


PIECES = [
    *"ab.01()+-*/:^|,=~` ",
    "||",
    "s(",
    "log(",
    "factor(",
    "poly(",
    "I(",
    "k=",
    "'b'",
    "1e999",
]


@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=12), min_size=50, max_size=50))
def test_any_text_is_a_formula_or_a_clear_error(texts):
    for pieces in texts:
        try:
            formula = Formula.of("y ~ " + "".join(pieces), ["y", "a", "b"], ["a", "b"])
        except FormulaError as error:
            message = str(error)
        else:
            assert set(formula.roles) <= {"a", "b"}
            continue
        assert message.endswith("^")


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"family": "negbinomial"}, 'Did you mean family="negative_binomial"?'),
        ({"family": "negativebinomial"}, 'Did you mean family="negative_binomial"?'),
        ({"family": "cumulative('logit')"}, 'Did you mean family="ordinal"?'),
        ({"family": "Gamma"}, 'Did you mean family="gamma"?'),
        ({"family": "hurdle_gamma"}, 'family="gamma" and zeros="hurdle"'),
        ({"family": "zero_inflated_negbinomial"}, '"negative_binomial" and zeros="inflated"'),
        ({"family": "inverse.gaussian"}, "'ordinal'; got 'inverse.gaussian'.$"),
        ({"seed": 1}, "Write random_state"),
        ({"link": "probit"}, "takes link="),
        ({"ordered": "u,v,w"}, "list each class"),
        ({"chain": 2}, "Did you mean chains"),
    ],
)
def test_another_package_s_argument_is_answered_with_ours(table, arguments, said):
    with pytest.raises((TypeError, ValueError), match=said):
        cr.fit("y ~ a", table, **arguments)
