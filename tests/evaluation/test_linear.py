import numpy as np
import pytest
from scipy.special import softmax

from adpipe.evaluation import linear
from adpipe.evaluation.logistic import solve
from adpipe.evaluation.metrics import point_scores
from adpipe.evaluation.outcomes.numbers import Numbers
from adpipe.evaluation.splits import k_fold


@pytest.mark.parametrize("n_features", [5, 200])
def test_every_fit_agrees_with_scikit_learn(n_features):
    from sklearn.linear_model import LogisticRegression

    random = np.random.default_rng(0)
    labels = np.arange(90) % 3
    design = random.normal(size=(90, n_features)) + np.eye(n_features)[labels] * 2
    design = (design / np.sqrt(n_features)).astype(np.float32)
    weights = np.column_stack([np.arange(90) >= 20, random.uniform(0.5, 2, 90)])
    coefficients, logits = solve(design, np.eye(3)[labels], weights, [1.0, 0.01])
    for number, penalty in enumerate([1.0, 0.01]):
        for fit in range(2):
            reference = LogisticRegression(C=1 / penalty, fit_intercept=False, tol=1e-8, max_iter=1000)
            expected = reference.fit(design.astype(float), labels, weights[:, fit]).predict_proba(design)
            np.testing.assert_allclose(softmax(logits[:, fit, number], axis=1), expected, atol=0.02)
        np.testing.assert_allclose(design @ coefficients[:, number], logits[:, -1, number], atol=1e-3)


@pytest.mark.parametrize("n_features", [20, 600])
def test_a_weak_penalty_on_classes_that_lie_apart_is_solved_to_its_optimum(n_features):
    from sklearn.linear_model import LogisticRegression

    random, labels = np.random.default_rng(0), np.arange(210) % 3
    design = random.normal(size=(210, n_features)) + 3 * random.normal(size=(3, n_features))[labels]
    design, *_ = linear.unit_design(design / np.arange(1, n_features + 1) ** 0.7)
    found = solve(design, np.eye(3)[labels], np.ones((210, 1)), [1e-4])[0][:, 0]
    reference = LogisticRegression(C=1e4, fit_intercept=False, tol=1e-12, max_iter=5000)
    expected = reference.fit(design.astype(float), labels).coef_.T
    assert np.linalg.norm(found - expected) < 0.01 * np.linalg.norm(expected)


@pytest.mark.parametrize("n_features", [3, 100])
@pytest.mark.parametrize("scale", [0, 1])
def test_features_that_are_alike_in_every_class_get_no_weight(n_features, scale):
    features = scale * np.random.default_rng(0).normal(size=(4, n_features)).repeat(12, axis=0)
    fitted = linear.fit_evidence(features, np.arange(48) % 3, np.arange(48) // 3, 3, seed=0)
    assert np.abs(fitted.weights).max() < 1e-4 and np.abs(fitted.held_out).max() < 1e-4


def test_held_out_logits_do_not_remember_a_groups_other_rows():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(80), 3)
    features, labels = random.normal(size=(80, 300))[groups], groups % 2
    fitted = linear.fit_evidence(features, labels, groups, 2, seed=0)
    assert ((features @ fitted.weights + fitted.bias).argmax(axis=1) == labels).mean() > 0.95
    assert (fitted.held_out.argmax(axis=1) == labels).mean() < 0.65


def test_one_telling_variable_does_not_drown_in_noise_and_a_middle_class_is_found():
    random = np.random.default_rng(0)
    labels = np.arange(300) % 3
    blocks = [random.normal(size=(300, 2000)), (labels + random.normal(scale=0.2, size=300))[:, None]]
    fitted = [linear.fit_evidence(block[:150], labels[:150], np.arange(150), 3, seed=0) for block in blocks]
    both = linear.combine(fitted, labels[:150], 3)
    assert ((np.hstack(blocks)[150:] @ both.weights + both.bias).argmax(axis=1) == labels[150:]).mean() > 0.9


def test_noise_in_a_tiny_sample_does_not_score_far_below_chance():
    labels, aucs = np.arange(18) % 6, []
    for seed in range(10):
        features, logits = np.random.default_rng(seed).normal(size=(18, 30)), np.empty((18, 6))
        for fold in k_fold(labels, np.arange(18), 5, seed):
            evidence = linear.fit_evidence(features[fold.train], labels[fold.train], fold.train, 6, seed)
            fitted = linear.combine([evidence], labels[fold.train], 6)
            logits[fold.test] = features[fold.test] @ fitted.weights + fitted.bias
        aucs.append(point_scores(labels, softmax(logits, axis=1))["auc"])
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.08)


def test_a_rare_class_does_not_score_lower_in_the_folds_that_test_it():
    """Those folds are trained on two of it, and the others on three."""
    random, mean_logits = np.random.default_rng(0), []
    for n_rare in (2, 3):
        labels, logits = (np.arange(32) < n_rare).astype(int), []
        for seed in range(100):
            features = random.normal(size=(32, 300))
            fitted = linear.combine([linear.fit_evidence(features, labels, np.arange(32), 2, seed)], labels, 2)
            logits.append(np.diff(random.normal(size=(200, 300)) @ fitted.weights + fitted.bias))
        mean_logits.append(np.mean(logits) / np.std(logits))
    # Three and a half standard errors
    assert mean_logits[0] - mean_logits[1] == pytest.approx(0, abs=0.15)


@pytest.mark.parametrize("n_copies", [1, 3])
def test_a_ridge_of_many_features_is_scikit_learns(n_copies):
    from sklearn.linear_model import Ridge

    random = np.random.default_rng(0)
    features = (random.normal(size=(150, 400)) / np.arange(1, 401)).repeat(n_copies, axis=0)
    values, scale = features[:, 3] + 0.2 * random.normal(size=len(features)), linear.unit_design(features)[2]
    for penalty in (100, 0.003):
        found = Numbers(values).fit_block(features, np.arange(150).repeat(n_copies), 0, [penalty], None)
        expected = Ridge(penalty * scale**2).fit(features, values).predict(features) - values.mean()
        # Single precision cannot tell the faintest axes from rounding, and the weak penalty would use them a little.
        np.testing.assert_allclose((features @ found.weights + found.bias)[:, 0], expected, atol=0.01 * expected.std())
