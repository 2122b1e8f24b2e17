import json
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
from click.testing import CliRunner

from adpipe._utils.errors import AdpipeError
from adpipe.cli import main
from adpipe.connectome.estimators import TransformerCNNClassifier
from adpipe.connectome.explaining.attribution import _through_network, integrated_gradients
from adpipe.connectome.explaining.ranking import chance_agreement, is_stable, rank_items
from adpipe.connectome.explaining.run import explain
from adpipe.connectome.models.model import Inputs
from adpipe.connectome.models.networks.layers import fuse
from adpipe.connectome.models.networks.transformer_cnn import TransformerCNN
from adpipe.connectome.models.registry import Shape
from adpipe.connectome.settings import TrainSettings
from adpipe.connectome.train import train
from adpipe.derivatives import Derivatives, Description
from adpipe.imaging.connectivity import square, upper_triangle
from adpipe.imaging.space.atlas import AAL90, aal90_regions
from adpipe.imaging.space.parcellation import folder_parcellation
from tests.connectome.cohorts import edit_table, write_cohort

N_REGIONS = 24
PLANTED = {f"Region{number}_{side}" for number in range(3) for side in "LR"}
QUICK = TrainSettings(epochs=2)


def write_atlas(path, n_labels=N_REGIONS):
    """Label ``10 * (k + 1)`` is the voxel at x = 4k - 40 mm."""
    affine = nib.affines.from_matvec(np.eye(3) * 4, [-40, -8, 12])
    labels = np.zeros((n_labels, 2, 2), np.int16)
    labels[:, 0, 0] = np.arange(1, n_labels + 1) * 10
    path.parent.mkdir(exist_ok=True)
    nib.save(nib.Nifti1Image(labels, affine), path)
    return path


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    root = tmp_path_factory.mktemp("planted")
    folder = write_cohort(root / "derivatives", people_per_stage=30, n_regions=N_REGIONS, effect=0.7, moca_effect=2.5)
    train(folder.root, root / "run", QUICK)
    return folder, root / "run"


@pytest.fixture(scope="module")
def explained(planted, tmp_path_factory):
    folder, run = planted
    atlas = write_atlas(tmp_path_factory.mktemp("atlas") / "atlas.nii.gz")
    arguments = ["explain", run, "-d", folder.root, "--top", 6, "--atlas", atlas]
    done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return run / "explain"


def read(folder, name):
    return pd.read_csv(folder / f"{name}.tsv", sep="\t")


def test_planted_regions_edges_and_variables_are_recovered(explained):
    regions, edges, variables = (read(explained, name) for name in ("regions", "edges", "variables"))
    assert set(regions["region"][:6]) == set(regions["region"][regions["stable"]]) == PLANTED
    within = {"Region0_L Region0_R": "CN", "Region0_L Region1_L": "CN", "Region0_R Region1_L": "CN"}
    within |= {"Region1_R Region2_L": "AD", "Region1_R Region2_R": "AD", "Region2_L Region2_R": "AD"}
    assert dict(zip((edges["region_1"] + " " + edges["region_2"])[:6], edges["highest_in"], strict=False)) == within
    assert variables["variable"][variables["stable"]].tolist() == ["moca"]
    assert regions["attribution"].sum() == pytest.approx(edges["attribution"].sum(), rel=1e-4)
    assert read(explained, "attention")["attention"].mean() == pytest.approx(1)


def test_brainnet_files_are_in_the_atlas_order(explained, planted):
    nodes = pd.read_csv(explained / "regions.node", sep=r"\s+", names=["x", "y", "z", "colour", "size", "label"])
    assert nodes["label"].tolist() == planted[0].description.regions
    np.testing.assert_allclose(nodes[["x", "y", "z"]], [[4 * k - 40, -8, 12] for k in range(N_REGIONS)])
    assert set(nodes["label"][nodes["colour"] == 2]) == set(nodes.nlargest(6, "size")["label"]) == PLANTED
    matrix = np.loadtxt(explained / "edges.edge")
    np.testing.assert_array_equal(matrix, matrix.T)
    assert np.argwhere(np.triu(matrix)).tolist() == [[0, 1], [0, 2], [1, 2], [3, 4], [3, 5], [4, 5]]
    page = (explained / "report.html").read_text()
    assert page.count("from above") == 2 * 3
    assert "synthetic" in page
    assert json.loads((explained / "explanation.json").read_text())["integration_error"] < 0.02


@pytest.mark.parametrize("seed", range(3))
def test_shuffled_labels_give_no_stable_ranking(planted, tmp_path, seed):
    folder = Derivatives(shutil.copytree(planted[0].root, tmp_path / "derivatives"))
    edit_table(folder.clinical_file, slice(None), stage=np.random.default_rng(seed).permutation(["CN", "AD"] * 30))
    train(folder.root, tmp_path / "run", QUICK)
    found = explain(tmp_path / "run", folder.root)
    assert found.summary.verdict.startswith("No stable ranking")
    for table in (found.regions, found.edges, found.variables):
        assert not table["stable"].any()
        # The inputs' own test finds nothing either, whatever the model's AUC.
        assert table["q_value"].min() > 0.05
    assert found.summary.stability["regions"].agreement < 0.5
    assert found.summary.attention_agreement < 0.4
    assert "--atlas" in found.summary.notes[-1]


@pytest.mark.parametrize("n_folds", [2, 5])
def test_noise_is_rarely_stable_though_folds_share_people(n_folds):
    """The model is the training folds' difference of class means, on inputs that are pure noise."""
    random, people = np.random.default_rng(0), np.arange(100)
    folds, signs = people // 2 % n_folds, np.resize([1, -1], 100)[:, None]
    alarms, agreements = [], []
    for _ in range(60):
        signed = random.normal(size=(100, 30, 10)) * signs[..., None]
        weights = np.stack([signed[folds != fold].mean(axis=0) for fold in range(n_folds)])
        ranking = rank_items((signed * weights[folds]).sum(axis=2), people, folds, "attribution")
        alarms.append(is_stable(ranking.table, n_folds).any())
        agreements.append(ranking.agreement)
    assert np.mean(alarms) <= 0.05
    assert np.mean(agreements) == pytest.approx(chance_agreement(n_folds), abs=0.05)


def test_repeat_scans_do_not_count_as_more_people():
    values, people = np.random.default_rng(0).normal(size=(20, 3)), np.arange(20)
    rows = np.append(people, [0] * 10)
    once, repeated = (rank_items(values[some], people[some], people[some] % 2, "x").table for some in (people, rows))
    pd.testing.assert_frame_equal(once[["x", "low", "q_value"]], repeated[["x", "low", "q_value"]])


def test_a_linear_models_attribution_is_weight_times_distance_from_average():
    model = TransformerCNNClassifier()
    model.coef_, model.intercept_, model.network_ = np.array([[0, 0, 0, 0], [1, 2, 3, -1.0]]), np.zeros(2), None
    inputs = Inputs(np.array([[1.0, -1, 2]]), np.array([[0.9]]))
    found = integrated_gradients(model, inputs, np.array([[0.4]]), np.array([[-1.0, 1.0]]))
    assert found.edges.tolist() == [[1, -2, 6]] and found.clinical.tolist() == [[-0.5]] and found.error == 0


@pytest.mark.parametrize("model", ["network_only", "bnt", "transformer", "brainnet_cnn", "cnn_only"])
def test_attributions_add_up_to_a_networks_output(model):
    series = np.random.default_rng(0).normal(size=(6, 30, 6))
    fitted = TransformerCNNClassifier(model=model, epochs=1).fit(series, [0, 1] * 3)
    fitted.trust_, inputs = 0.5, fitted.encode(series)
    found = integrated_gradients(fitted, inputs, inputs.clinical[:1], np.array([[0.0, 1.0]] * 6))
    change = (fitted.logits(inputs) - fitted.logits(Inputs(inputs.edges * 0, inputs.clinical)))[:, 1]
    assert np.abs(found.edges.sum(axis=1) - change).sum() <= 0.021 * np.abs(change).sum()
    attention = fitted.attention(inputs)
    if model in ("brainnet_cnn", "cnn_only"):
        assert attention is None
    else:
        assert attention.std() > 0
        np.testing.assert_allclose(attention.mean(axis=1), 1, rtol=1e-5)


@pytest.mark.parametrize("compiled", [False, True])
def test_attributions_are_captums(compiled):
    from captum.attr import IntegratedGradients

    torch.manual_seed(0)
    network, random = TransformerCNN(Shape(6, 3, (1, 1)), TrainSettings()).eval(), np.random.default_rng(0)
    edges, clinical, typical = (random.normal(size=size).astype(np.float32) for size in ((40, 15), (40, 2), (1, 2)))
    given, start = (torch.from_numpy(square(edges)), torch.from_numpy(clinical)), (0, torch.from_numpy(typical))
    cells, columns = (part.detach() for part in IntegratedGradients(network).attribute(given, start, 1, n_steps=8))
    if compiled:
        fuse(network)
    found = _through_network(network, Inputs(edges, clinical), typical, np.eye(3)[[1] * 40], 8)
    np.testing.assert_allclose(found, np.hstack([upper_triangle((cells + cells.mT).numpy()), columns]), atol=1e-5)


def test_a_run_that_stored_no_attention_gives_the_same_map(planted, explained, tmp_path):
    run = shutil.copytree(planted[1], tmp_path / "run")
    for path in (run / "folds").glob("*.safetensors"):
        arrays = safetensors.numpy.load_file(path)
        del arrays["attention"]
        safetensors.numpy.save_file(arrays, path)
    again, stored = explain(run, planted[0].root).attention.set_index("region"), read(explained, "attention")
    np.testing.assert_allclose(again["attention"][stored["region"]], stored["attention"], rtol=1e-4)


def test_a_brain_holds_nothing_of_the_one_drawn_before():
    from adpipe.reports import glass_brain

    centres, values = np.array([[-30.0, 0, 0], [30, 10, 0], [20, -40, 30]]), np.arange(3.0)
    first = glass_brain.regions(centres, values)
    between = glass_brain.signed_edges(centres, square(values - 1), "t")
    assert glass_brain.regions(centres, values) == first != between


def test_one_fold_a_linear_model_and_three_classes_are_explained_on_the_folders_atlas(explained, tmp_path):
    folder = write_cohort(tmp_path / "derivatives", ("CN", "MCI", "AD"), people_per_stage=10, scans_each=2, effect=1.5)
    write_atlas(folder.atlas_file, 12)
    train(folder.root, tmp_path / "run", TrainSettings(model="pearson_logistic", split="hold-out", clinical=False))
    output = shutil.copytree(explained, tmp_path / "earlier")
    found = explain(tmp_path / "run", folder.root, output)
    assert set(found.regions.index[:9]) == set(range(9))
    assert set(found.regions["attribution_AD"].nlargest(3).index) == {6, 7, 8}
    assert found.summary.stability["regions"].agreement is None
    assert (output / "figures" / "regions_brain.svg").exists()
    assert not [*output.rglob("attention*"), *output.rglob("variables*")]


def test_other_data_and_other_peoples_files_are_refused(planted, tmp_path):
    folder, run = planted
    changed = Derivatives(shutil.copytree(folder.root, tmp_path / "changed"))
    edit_table(changed.clinical_file, slice(None), moca="20")
    with pytest.raises(AdpipeError, match="not those that the run was tested on"):
        explain(run, changed.root, tmp_path / "out")
    with pytest.raises(AdpipeError, match="lacks 60 of the run's scans"):
        explain(
            run,
            write_cohort(tmp_path / "other", people_per_stage=1, n_regions=N_REGIONS, seed=1).root,
            tmp_path / "out",
        )
    with pytest.raises(AdpipeError, match="holds the results of `adpipe train`"):
        explain(run, folder.root, run)
    with pytest.raises(AdpipeError, match="not a run folder"):
        explain(folder.root, folder.root)
    with pytest.raises(AdpipeError, match="5 labels"):
        explain(run, folder.root, tmp_path / "out", atlas=write_atlas(tmp_path / "five.nii", 5))
    with pytest.raises(AdpipeError, match="cannot be read as NIfTI"):
        explain(run, folder.root, tmp_path / "out", atlas=folder.scans_file)
    assert not (tmp_path / "out").exists()


def test_aal_regions_lie_where_their_names_say(tmp_path):
    folder = Derivatives(tmp_path)
    folder.create(Description(origin="import", atlas=AAL90, regions=list(aal90_regions())))
    centres = dict(zip(aal90_regions(), folder_parcellation(folder).centres_mm(), strict=True))
    assert all((centre[0] < 0) == name.endswith("_L") for name, centre in centres.items())
    np.testing.assert_allclose(centres["Precentral_L"], [-39, -6, 51], atol=2)
    np.testing.assert_allclose(centres["Hippocampus_R"], [29, -20, -10], atol=2)
