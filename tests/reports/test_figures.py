from xml.etree import ElementTree

import numpy as np

from adpipe.reports import figures


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


def test_class_names_stay_text():
    names = ["<script>", r"_$\oops$", "健康"]
    assert set(names) <= set(texts(figures.confusion_matrix(np.eye(3, dtype=int), names)))
    curves = figures.one_against_rest(np.arange(3), np.eye(3), names)
    assert {f"{name} (AUC 1.00)" for name in names} <= set(texts(figures.roc_curves(curves)))


def test_curves_state_their_known_areas():
    curves = {"a": (np.array([False, False, True, True]), np.array([0.1, 0.4, 0.35, 0.8]))}
    assert "a (AUC 0.75)" in texts(figures.roc_curves(curves))
    assert "a (average precision 0.83)" in texts(figures.precision_recall_curves(curves))
